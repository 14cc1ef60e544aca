#pragma once

// What is left of an e-graph when some of its e-nodes may not be written, the source's among them.

#include <functional>
#include <optional>
#include <vector>

#include "rules/saturation/tensor_egraph.h"

namespace onnxsat::rules {

class AllowedForms {
 public:
  // It is asked about a constant's definition too, which stands for the stored value.
  using Test = std::function<bool(NodeId)>;

  // The e-nodes from `first_optional` on were made for speed, and not out of need. The e-graph must
  // be rebuilt, and not change while this is in use.
  AllowedForms(const TensorEGraph& graph, const Test& is_allowed, std::size_t first_optional);

  // Whether allowed e-nodes alone compute it.
  [[nodiscard]] bool reaches(ClassId eclass) const { return plainest_[index(eclass)].has_value(); }
  [[nodiscard]] bool reaches_outputs() const;
  // Of an e-class that is reached: the e-nodes that are allowed and whose operands are reached. The
  // first is the nearest to the source's own form, and the first ones form no cycle.
  [[nodiscard]] std::vector<NodeId> forms(ClassId eclass) const;
  struct Blocked {
    NodeId node;
    // The first e-nodes on its other ways that are not allowed.
    std::vector<NodeId> dead_ends;
  };
  // The source's e-nodes that keep an output from being reached, without those that only depend on
  // one. `can_be_stored` says whether an e-class's value may exist at all.
  [[nodiscard]] std::vector<Blocked> obstacles(
      const std::function<bool(ClassId)>& can_be_stored) &&;

 private:
  void spread_from(ClassId eclass, NodeId form);
  void settle_ready_nodes();
  [[nodiscard]] double distance(NodeId node) const;
  [[nodiscard]] bool has_reached_reshape(ClassId eclass) const;
  [[nodiscard]] std::vector<NodeId> dead_ends(ClassId eclass) const;
  [[nodiscard]] std::vector<NodeId> unreached_source() const;

  const TensorEGraph& graph_;
  std::size_t first_optional_;
  // By e-node: how many of its operands are not reached yet; negative if it is not allowed.
  std::vector<int> missing_;
  // By canonical e-class.
  std::vector<std::vector<NodeId>> readers_;
  std::vector<std::optional<NodeId>> plainest_;
  std::vector<double> distances_;
  // A heap, with the least distance on top.
  std::vector<std::pair<double, NodeId>> ready_;
};

}  // namespace onnxsat::rules
