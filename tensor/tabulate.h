#pragma once

// Computes a formula element by element, in int64 and double.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tensor/operator.h"

namespace onnxsat::tensor {

// The formula's value at each index in row-major order, where read("0", ...) is the first operand,
// and so on. Nothing if a size or a value is unknown.
std::optional<std::vector<Scalar>> tabulate(const SymbolicTensor::Formula& formula,
                                            const Shape& shape, std::span<const Tensor> operands);

// Symbols that stand for any index of a tensor of this rank.
Index any_index(std::size_t rank);
// The row-major position of an index; nothing if it is out of range.
std::optional<std::int64_t> position_of(std::span<const std::int64_t> index,
                                        const Tensor::Sizes& sizes);
// The index at a row-major position: "[0, 2]".
std::string index_text(std::int64_t position, const Tensor::Sizes& sizes);

}  // namespace onnxsat::tensor
