#pragma once

#include "runtime/session.h"

namespace onnxsat::runtime {

struct TimingOptions {
  SessionOptions session;
  // Spent on measuring, over all rounds. Each round takes a few samples whatever this says.
  double seconds = 2.0;
  // How often the sessions are rebuilt.
  int rounds = 4;
};

struct LatencyComparison {
  double a_seconds = 0;
  double b_seconds = 0;
  // b over a: below 1, b is faster.
  double ratio = 1;
  // The lowest and the highest ratio of a single round.
  double low = 1;
  double high = 1;
  int pairs = 0;
};

// Times two models in short interleaved pairs of alternating order, in a child process. Throws
// Error if either cannot run.
LatencyComparison compare_latency(const tensor::Model& a, const tensor::Model& b,
                                  const NamedTensors& inputs, const TimingOptions& options = {});

}  // namespace onnxsat::runtime
