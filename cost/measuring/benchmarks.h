#pragma once

// The small models on which a profile is calibrated.

#include <string>
#include <vector>

#include "runtime/session.h"

namespace onnxsat::cost {

// In ONNX's text syntax. An input whose name starts with w is a constant, an integer one holds
// indices below 64, and the outputs are the values that no node reads.
struct Benchmark {
  std::string inputs;
  std::string nodes;
  int opset = 17;
};

std::vector<Benchmark> benchmarks();

struct Trial {
  tensor::Model model;
  runtime::NamedTensors inputs;
};
Trial build_trial(const Benchmark& benchmark);

// Repeatable data that is cheap to compute with: numbers from 0.5 to 1.5, or integers below
// `limit`.
tensor::Tensor sample_tensor(tensor::ElementType element, const tensor::Tensor::Sizes& sizes,
                             std::int64_t limit);

}  // namespace onnxsat::cost
