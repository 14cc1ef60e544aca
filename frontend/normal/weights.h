#pragma once

// Tells a weight that an old exporter listed as an input from a state that has a default.

#include <vector>

#include "tensor/graph.h"

namespace onnxsat::frontend {

// By value of a graph in ONNX's spelling: whether it has data, and all its readers take it as a
// weight. In doubt it is none.
std::vector<bool> used_as_weights(const tensor::Graph& graph);

}  // namespace onnxsat::frontend
