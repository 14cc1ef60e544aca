#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "verify/proof/prove.h"

namespace onnxsat::verify {

struct PairOptions {
  // The least size of a dynamic dimension.
  std::int64_t least_size = 1;
  // As add_assumption() reads them.
  std::vector<std::string> assumptions;
  bool suggest = true;
  // Over the reals alone: NaNs and infinities, also inner ones, do not count.
  bool fast_math = false;
  std::function<void(const std::string&)> smtlib;
  std::function<void(const std::string&)> progress;
};

struct PairProof : Proof {
  // If it is refuted: assumptions that, with those given, prove it.
  std::vector<std::string> suggestion;
};

// Decides whether one model, as read, can replace another. Inputs are paired by name, and outputs
// by name or else in order. Throws Error if the inputs do not pair up or an assumption is wrong.
PairProof prove_pair(tensor::Model before, tensor::Model after, const PairOptions& options = {});

}  // namespace onnxsat::verify
