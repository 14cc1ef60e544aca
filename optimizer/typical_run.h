#pragma once

// The run for which a model is priced: what the user said of it, and guesses for the rest.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "verify/numeric/trials.h"

namespace onnxsat::optimizer {

struct TypicalRun {
  // Of the inputs' dynamic dimensions.
  std::map<std::string, std::int64_t> sizes;
  // Those that were guessed, as "batch=1".
  std::vector<std::string> assumed;
  // For observing the sizes that depend on data. They are made up if some do and none were given.
  runtime::NamedTensors inputs;
};

// A guessed size is one at which the model can run. Without `may_run`, no inputs are made up, since
// that takes a child process. Throws Error for a hint that does not fit the model.
TypicalRun typical_run(const tensor::Model& model, const verify::InputHints& hints,
                       bool may_run = true);

}  // namespace onnxsat::optimizer
