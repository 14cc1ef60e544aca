#pragma once

#include "rules/saturation/tensor_egraph.h"

namespace onnxsat::rules {

// Whether `projection`, of [batch, tokens, features], is a dense layer of a normalized tensor, from
// which `value` comes too, each item of the batch from its own. An item of `value` is then finite
// unless a whole token of that item of `projection` is not.
bool is_finite_with(const TensorEGraph& graph, ClassId value, ClassId projection);

}  // namespace onnxsat::rules
