#pragma once

// The two models of a check, made ready to run side by side.

#include <vector>

#include "verify/numeric/check.h"
#include "verify/numeric/drawing.h"

namespace onnxsat::verify {

struct Subjects {
  // With the same draws, and with the same outputs in the same order: the first model's own, and
  // then some inner tensors.
  tensor::Model before;
  tensor::Model after;
  std::size_t own_outputs = 0;
  // Those that can be fed to both.
  std::vector<Input> inputs;
  // Of the first trial.
  Sizes sizes;
};

// Nothing if what the models declare ends the check; `result` then says why. It also gets the notes
// on inputs. Throws Error for a wrong hint.
std::optional<Subjects> prepare_subjects(const tensor::Model& before, const tensor::Model& after,
                                         const CheckOptions& options, CheckResult& result);

}  // namespace onnxsat::verify
