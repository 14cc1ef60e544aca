#pragma once

#include <functional>
#include <vector>

#include "egraph/egraph.h"

namespace onnxsat::egraph {

// The cheapest term of every class, where a term costs the sum of its nodes as a tree: a subterm
// that occurs twice is paid for twice. The choices never form a cycle.
class TreeExtractor {
 public:
  // The cost of a node without its children. Infinity is allowed; a negative cost or a NaN is a
  // std::invalid_argument.
  using NodeCost = std::function<double(NodeId)>;

  // The e-graph must be rebuilt, and stay as it is while this is used. By default a node costs 1.
  explicit TreeExtractor(const EGraph& graph, const NodeCost& node_cost = {});

  [[nodiscard]] const EGraph& graph() const { return *graph_; }
  [[nodiscard]] NodeId best(ClassId eclass) const;
  [[nodiscard]] double cost(ClassId eclass) const;

 private:
  const EGraph* graph_;
  std::vector<NodeId> best_;
  std::vector<double> costs_;
};

}  // namespace onnxsat::egraph
