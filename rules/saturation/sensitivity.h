#pragma once

// Where floats do not behave as the reals that rules are proved for.

#include "tensor/graph.h"

namespace onnxsat::rules {

// Whether an operator's attributes or bodies hold an infinity or a NaN.
bool holds_nonfinite(const tensor::Op& op);

// Whether a change in the last bit of an operand can change the result by much more.
bool magnifies_rounding(const tensor::Graph& graph, const tensor::Node& node);

// False for a long sum, whose rounding is the runtime's choice anyway.
bool is_reproducible(const tensor::Op& op);

}  // namespace onnxsat::rules
