#pragma once

// The constants that rules make. Small ones are computed at once. Large ones stay expressions, in a
// normal form that undoes what merging and splitting do to each other, and of bounded depth.

#include <optional>
#include <span>

#include "rules/saturation/tensor_egraph.h"

namespace onnxsat::rules {

// The e-class of an operator over constants. Nothing if it would be too deep, or if computing it
// makes an infinity, a NaN or an underflow.
std::optional<ClassId> add_constant(TensorEGraph& graph, const tensor::Op& op,
                                    std::vector<ClassId> operands, const tensor::TensorType& type);

// Whether the result repeats its operand to a size that is not worth storing.
bool inflates(const tensor::Op& op, const tensor::TensorType& result);

// The one value of all the result's elements, if that follows from the operands' being uniform.
std::optional<tensor::Scalar> uniform_result(const tensor::Op& op,
                                             std::span<const Fact* const> operands);

}  // namespace onnxsat::rules
