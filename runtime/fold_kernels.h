#pragma once

// The operators that weights mostly go through, so that folding seldom has to start a session.

#include <optional>
#include <span>

#include "tensor/op.h"

namespace onnxsat::runtime {

struct Computed {
  tensor::Tensor data;
  // Whether some element that should not be 0 came out as 0 or as a denormal.
  bool underflowed = false;
};

// Whether move_elements() takes this operator.
bool only_moves(const tensor::Op& op);
// Nothing if an index is out of range. The node must be valid otherwise.
std::optional<tensor::Tensor> move_elements(const tensor::Op& op,
                                            std::span<const tensor::Tensor> operands,
                                            const tensor::Tensor::Sizes& sizes);

// Basic arithmetic on float32 and float64; nothing for anything else.
std::optional<Computed> calculate(const tensor::Op& op, std::span<const tensor::Tensor> operands,
                                  const tensor::Tensor::Sizes& sizes);

// From one float type to another.
Computed convert_floats(const tensor::Tensor& data, tensor::ElementType element);

}  // namespace onnxsat::runtime
