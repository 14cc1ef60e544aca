#pragma once

#include "runtime/runner.h"

namespace onnxsat::runtime {

// The latency of `b` over that of `a`, from short interleaved pairs of alternating order. Throws
// Error if either cannot run.
double latency_ratio(Runner& runner, const tensor::Model& a, const tensor::Model& b,
                     const NamedTensors& inputs, int threads);

// Throws Error if the model cannot run.
void try_out(Runner& runner, const tensor::Model& model, const NamedTensors& inputs, int threads);

// The seconds of one run after a warm-up: the median of so many samples of about a millisecond.
double median_seconds(TimedModel& model, int samples);

}  // namespace onnxsat::runtime
