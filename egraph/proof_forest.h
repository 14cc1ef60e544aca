#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "egraph/explanation.h"

namespace onnxsat::egraph {

// The record of merges, for the engine's own files only: a tree over the nodes of each class, with
// one edge for each merge that joined two classes.
class ProofForest {
 public:
  void add_node(std::span<const ClassId> children);

  // Hangs the tree of `light` under `heavy`. `forward` says that `light` was merge's first operand.
  void link(NodeId light, NodeId heavy, std::optional<Reason> reason, bool forward);

  // Gives them to the latest link.
  void add_premises(std::span<const Premise> premises);

  [[nodiscard]] std::span<const Premise> premises(std::uint32_t order) const;
  [[nodiscard]] std::span<const ClassId> first_children(NodeId node) const;

  // The steps between two nodes of one tree, without their child chains.
  [[nodiscard]] std::vector<Step> path(NodeId from, NodeId to) const;

 private:
  struct Edge {
    NodeId parent;  // The node itself at a root.
    std::optional<Reason> reason;
    std::uint32_t order = 0;
    bool forward = true;
  };

  [[nodiscard]] NodeId common_ancestor(NodeId a, NodeId b) const;

  std::vector<Edge> edges_;
  std::vector<ClassId> children_;
  std::vector<std::size_t> child_offsets_{0};
  std::vector<Premise> premises_;
  std::vector<std::size_t> premise_offsets_{0};  // By order.
};

}  // namespace onnxsat::egraph
