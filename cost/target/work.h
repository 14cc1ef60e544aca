#pragma once

// How much work an operator is at given sizes, whatever runs it.

#include <span>

#include "cost/target/workload.h"

namespace onnxsat::cost {

// An operand that is left out is null.
using SizedOperands = std::span<const SizedTensor* const>;

// The operator with its symbolic attributes at the typical sizes.
tensor::Op at_typical_sizes(const tensor::Op& op, const Workload& workload);

// How often the innermost loop runs: the multiply-adds of a Conv or a MatMul, the comparisons of a
// pool. At least the result's size. The attributes must be numbers.
double count_steps(const tensor::Op& op, SizedOperands operands, const SizedTensor& result);

// How many elements in a row are handled in one go: the trailing axes that a Transpose leaves
// alone, or those along which each operand of a broadcast is either whole or one number.
double contiguous_run(const tensor::Op* op, SizedOperands operands, const SizedTensor& result);

// The fewest axes that must move to make this Transpose; 0 if it is only a Reshape.
double moved_axes(const tensor::Op& op, const SizedTensor& result);

}  // namespace onnxsat::cost
