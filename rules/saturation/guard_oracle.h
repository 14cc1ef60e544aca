#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "tensor/term.h"

namespace onnxsat::rules {

struct GuardAnswer {
  // Proved for every run-time size.
  bool holds = false;
  // If it does not hold and such sizes were found: the guard's symbols, with values that break it.
  std::vector<std::pair<tensor::Term, std::int64_t>> breaking_sizes;
};

// Decides the guards that are neither plainly true nor plainly false.
class GuardOracle {
 public:
  virtual ~GuardOracle() = default;
  // `facts` are what a model's own validity says of its sizes; they repeat from call to call.
  virtual GuardAnswer entails(std::span<const tensor::Term> facts, tensor::Term guard) = 0;
};

}  // namespace onnxsat::rules
