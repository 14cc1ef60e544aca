#pragma once

// Choosing among the best few whole models, where the search's costs are not the last word.

#include <vector>

#include "optimizer/optimize.h"
#include "runtime/timing.h"

namespace onnxsat::optimizer {

struct Tuning {
  // Each candidate's measured latency as a fraction of the input's; the search's own comes first.
  std::vector<double> ratios;
  // The one that is now the output; nothing if the input's form is.
  std::optional<std::size_t> kept;
};

// Times candidates against the input in ONNX Runtime, and makes the fastest the output. Throws
// Error if the input cannot run.
Tuning tune(Optimization& optimization, const runtime::NamedTensors& inputs,
            runtime::TimingOptions timing = {});

}  // namespace onnxsat::optimizer
