#pragma once

#include "frontend/normal/draft.h"

namespace onnxsat::frontend {

// Gives data to the results of an opaque node over constants, if they are small or their shapes
// can be had no other way. `spelled` is the node as its file has it, with the draft's values, and
// `normal` is its operator with bodies in normal form.
void evaluate_opaque(Draft& draft, const tensor::Node& spelled, const tensor::Op& normal);

}  // namespace onnxsat::frontend
