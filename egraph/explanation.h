#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "egraph/egraph.h"

namespace onnxsat::egraph {

// Here a NodeId stands for a term: the node as it was first added, over the founders of the very
// class ids that were passed as its children. Needs Recording::kOn.
[[nodiscard]] Node first_form(const EGraph& graph, NodeId node);

// One recorded merge, in the direction that its chain crosses it.
struct Step {
  NodeId from;
  NodeId to;
  // The client's reason, or none for congruence: the same operator over equal children.
  std::optional<Reason> reason;
  // With a reason: the call was merge(from, to), not merge(to, from).
  bool forward = true;
  // The number of merges before this one. A step rests only on steps with a smaller number.
  std::uint32_t order = 0;
  // For congruence: for each child in which the first forms differ, in order, the index of the
  // chain from the one child to the other. With a reason: that of each premise of the merge.
  std::vector<std::uint32_t> child_chains;
};

struct Chain {
  NodeId from;
  NodeId to;
  std::vector<Step> steps;
};

// Why two terms are equal. The first chain leads from one to the other, and the rest are what its
// steps need. A pair of subterms has one chain, however often it occurs.
struct Explanation {
  std::vector<Chain> chains;
};

// Throws std::invalid_argument unless recording is on and the nodes are in one class.
[[nodiscard]] Explanation explain(const EGraph& graph, NodeId from, NodeId to);

}  // namespace onnxsat::egraph
