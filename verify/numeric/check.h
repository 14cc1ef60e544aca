#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tensor/graph.h"
#include "verify/numeric/trials.h"

namespace onnxsat::verify {

enum class CheckStatus : std::uint8_t { passed, failed, skipped };
std::string to_string(CheckStatus status);

struct CheckOptions {
  InputHints hints;
  // Compare only where the first model's result is finite, for rules that may hide a NaN.
  bool fast_math = false;
  std::uint64_t seed = 0;
  // In place of the check's own judgement, a float may differ by this share of the largest
  // magnitude in its output, or of 1 if that is more.
  std::optional<double> tolerance;
  // No trials but the given inputs.
  bool only_inputs = false;
  // Told what the check is doing, in the calling process.
  std::function<void(const std::string&)> progress;
  // In seconds by the clock. The check then ends with what is known.
  std::optional<double> time_limit;
  // Only sizes that meet these are tried; see assumed_sizes.h.
  tensor::Terms assumed;
};

// How the notes start that say so.
constexpr std::string_view kLacksInputs = "the given inputs lack ";
constexpr std::string_view kRejectsInputs = "the first model rejects the given inputs: ";

struct CheckResult {
  CheckStatus status = CheckStatus::skipped;
  // The largest difference between finite elements of any output, in the trials that counted.
  // Those on hard data are left out, since their numbers are of another scale.
  double max_abs_error = 0;
  int trials = 0;
  // Trials that the first model rejected.
  int discarded = 0;
  // If it failed, the first tensor that differs, and on what; if skipped, why and what to pass.
  std::string message;
  // What the check did not cover: branches never taken, random outputs, sizes never varied.
  std::vector<std::string> notes;
  // If it failed: the first model's name for the first tensor that differs, where one is known.
  std::string first_difference;
  // The output that has max_abs_error, and the tolerance of that element.
  std::string output;
  double tolerance = 0;
};

// Runs two models, in ONNX's spelling, on the same inputs and compares their outputs. Inputs are
// drawn to fit `after`'s declarations where those are narrower. Throws Error only for a wrong hint.
CheckResult check_numerically(const tensor::Model& before, const tensor::Model& after,
                              const CheckOptions& options = {});

}  // namespace onnxsat::verify
