#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tensor/claim.h"

namespace onnxsat::verify {

enum class Verdict : std::uint8_t {
  proved,
  // Both sides were run on a counterexample.
  refuted,
  unknown,
  // The first graph is never valid under the assumptions.
  vacuous,
  // It was seen to hide or spread a NaN or an infinity.
  refused,
};
std::string to_string(Verdict verdict);

struct Counterexample {
  // The sizes and attributes, in order of first use.
  std::vector<std::pair<tensor::Term, tensor::Scalar>> values;
  // What fails: "validity", "shape", "value" or "definedness".
  std::string obligation;
  std::string reason;
  // What ONNX Runtime did with it.
  std::string confirmation;
  // Both sides at those sizes, where ONNX can spell them, and inputs that tell them apart.
  std::optional<tensor::Model> before;
  std::optional<tensor::Model> after;
  std::map<std::string, tensor::Tensor> inputs;
};

struct Proof {
  Verdict verdict = Verdict::unknown;
  // Why it is unknown or refused.
  std::string reason;
  std::optional<Counterexample> counterexample;
  // If it is proved: what this proof took for granted, beyond the claim's own assumptions.
  std::vector<std::string> assumptions;
  bool ran_out_of_time = false;
};

struct ProveOptions {
  // If the claim's graphs are the normal forms of models, those are run instead of the graphs.
  const tensor::Model* before = nullptr;
  const tensor::Model* after = nullptr;
  // Hears, in SMT-LIB, each query on which a proof rests.
  std::function<void(const std::string&)> smtlib;
  // Without a search for a counterexample, a wrong claim is unknown.
  bool refute = true;
  // Remembers, from 0, which strategy proved the last of some like claims, to try it first.
  std::size_t* hint = nullptr;
  // For a model, which unlike a rule cannot say which number a constant is a rounding of: data is
  // tried first, constants need only be equal within rounding, and NaN is tested.
  bool as_model = false;
  // With `as_model`: the names of the inputs that hold no NaN or infinity.
  std::vector<std::string> finite;
  std::function<void(const std::string&)> progress;
};

// Decides a claim for all sizes and all real inputs. May be called from any thread.
Proof prove(const tensor::Claim& claim, const ProveOptions& options = {});

// Whether the cheap strategies prove it. It seeks no counterexample.
bool is_quickly_proved(const tensor::Claim& claim);

// A few lines for a reviewer, without a last newline.
std::string describe(const Counterexample& counterexample,
                     const std::vector<std::string>& suggestion);
// Writes before.onnxtxt, after.onnxtxt and inputs.npz into a folder, which it makes.
void write_counterexample(const Counterexample& counterexample, const std::string& folder);

}  // namespace onnxsat::verify
