#pragma once

#include <unordered_set>

#include "tensor/graph.h"

namespace onnxsat::frontend {

// The images in sums whose dynamic sizes are known to be equal. Only if ONNX Runtime sees that does
// it add them directly in its blocked layout; its other way fails on an empty batch. Tokens are
// left out: it would join their sum to a LayerNormalization, in a kernel that is slower in 1.32.
std::unordered_set<tensor::ValueId> summands_to_declare(const tensor::Graph& graph);

bool has_ceiling_pool(const tensor::Graph& graph);

}  // namespace onnxsat::frontend
