#pragma once

// Sizes that only a run can tell are read from the tensor that first has them. A node whose operand
// mentions one comes after that tensor, unless a rewrite has replaced the size by an equal one.

#include <span>

#include "frontend/lower.h"

namespace onnxsat::frontend {

// The sizes that the graph's opaque nodes bring in.
tensor::Terms inner_sizes(const tensor::Graph& graph);

// `readable`, and those of `inner` that an operand mentions.
tensor::Terms sizes_in_reach(std::span<const tensor::TensorType> operands,
                             std::span<const tensor::Term> readable,
                             std::span<const tensor::Term> inner);

// Whether every node can read the inner sizes that it needs by the time that it runs.
bool reads_sizes_in_time(const tensor::Graph& graph, const Dialect& dialect);

}  // namespace onnxsat::frontend
