#pragma once

// The sizes of the main graph's inputs in normal form.

#include <vector>

#include "frontend/normal/known_sizes.h"
#include "tensor/graph.h"

namespace onnxsat::frontend {

// The inputs' declared types, with what `known` says of their dimensions put in: one term for those
// that are equal, and their lower bounds. `conditions` are rewritten to match.
void apply_known_sizes(const KnownSizes& known, std::vector<tensor::TensorType>& types,
                       tensor::Terms& conditions);

}  // namespace onnxsat::frontend
