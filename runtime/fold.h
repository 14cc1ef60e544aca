#pragma once

// Constant folding for graphs in normal form, where a weight that is computed from other weights
// is a node until it is known to be needed.

#include <cstdint>
#include <optional>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::runtime {

// A frontend::Evaluator: runs a model without inputs, and gives up on one that does not end soon.
std::optional<std::vector<tensor::Tensor>> evaluate_constants(const tensor::Model& model);

// By value: whether it is to be treated as a constant. These are all that can be, except results
// that are much larger than what they are made from, as far as storing them would add more than
// `spare_bytes` to the file. What is made from a value that is left out is left out too.
std::vector<bool> plan_folding(const tensor::Graph& graph, std::int64_t spare_bytes);

struct FoldReport {
  // Stored values in which folding made an infinity or a NaN out of finite numbers, or lost
  // numbers to underflow. They are folded all the same.
  std::vector<tensor::ValueId> damaged;
  // Values that should have been stored but could not be computed. Their nodes stay.
  std::vector<tensor::ValueId> failed;
};

// Gives data to each constant that an output or another kind of node reads, and drops the nodes
// that are then dead. Ids stay valid. Bodies are not entered. `origin` is as for frontend::lower.
FoldReport fold_constants(tensor::Graph& graph, const std::vector<bool>& constant,
                          const tensor::Model& origin);

}  // namespace onnxsat::runtime
