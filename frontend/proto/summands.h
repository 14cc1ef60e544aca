#pragma once

#include <unordered_set>

#include "tensor/graph.h"

namespace onnxsat::frontend {

// The operands of sums whose dynamic sizes are known to be equal, where ONNX Runtime must see that.
// Only then does it join a sum to the LayerNormalization after it, or add two images directly in
// its blocked layout; its other way with those fails on an empty batch.
std::unordered_set<tensor::ValueId> summands_to_declare(const tensor::Graph& graph);

bool has_ceiling_pool(const tensor::Graph& graph);

}  // namespace onnxsat::frontend
