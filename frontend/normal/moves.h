#pragma once

// An operator that only moves elements, under the direction of constants, is a Gather. Its indices
// are what the operator itself gives when each element is its own position.

#include <optional>
#include <span>
#include <vector>

#include "frontend/normal/draft.h"

namespace onnxsat::frontend {

struct Positions {
  // All elements that the node may move, as one list.
  tensor::ValueId elements;
  // The node's operands, with positions in that list for those elements.
  std::vector<tensor::ValueId> operands;
};

// Adds the nodes for those to the draft. Nothing for any other opaque node, or for dynamic sizes.
std::optional<Positions> number_elements(Draft& draft, const tensor::Op& op,
                                         std::span<const tensor::ValueId> inputs);

// The elements at the positions that the node has given, in their static shape.
tensor::ValueId gather_elements(Draft& draft, tensor::ValueId elements, tensor::ValueId positions);

// Two Reshapes are one, also where the rank between them is too high for a rule to match.
void join_reshapes_beyond_rules(tensor::Graph& graph);

}  // namespace onnxsat::frontend
