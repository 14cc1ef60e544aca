// Knuth's generalization of Dijkstra's algorithm: a node becomes a candidate once all its children
// are settled, and the cheapest candidate settles its class. Ties go to the older node.

#include "egraph/tree_extractor.h"

#include <queue>
#include <stdexcept>
#include <utility>

#include "egraph/storage.h"

namespace onnxsat::egraph {

TreeExtractor::TreeExtractor(const EGraph& graph, const NodeCost& node_cost)
    : graph_(&graph), best_(graph.id_count(), kNoNode), costs_(graph.id_count()) {
  if (!graph.is_rebuilt()) {
    throw std::logic_error("rebuild the e-graph before extracting from it");
  }
  const Storage& s = graph.storage();
  using Candidate = std::pair<double, NodeId>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto offer = [&](NodeId node) {
    double total = node_cost ? node_cost(node) : 1;
    if (!(total >= 0)) {
      throw std::invalid_argument("a node's cost must be 0 or more");
    }
    for (const ClassId child : s.node(node).children) {
      total += costs_[index(child)];
    }
    candidates.emplace(total, node);
  };

  std::vector<std::size_t> unsettled_children(graph.id_count());
  for (std::uint32_t id = 0; id < graph.id_count(); ++id) {
    unsettled_children[id] = s.node(NodeId{id}).children.size();
    if (unsettled_children[id] == 0) {
      offer(NodeId{id});
    }
  }
  while (!candidates.empty()) {
    const auto [total, node] = candidates.top();
    candidates.pop();
    const std::uint32_t eclass = index(s.class_of_live(node));
    if (best_[eclass] != kNoNode) {
      continue;
    }
    best_[eclass] = node;
    costs_[eclass] = total;
    for (std::uint32_t use = s.classes[eclass].first_use; use != kNone; use = s.uses[use].next) {
      const NodeId parent = s.uses[use].node;
      if (s.is_live(parent) && --unsettled_children[index(parent)] == 0) {
        offer(parent);
      }
    }
  }
}

NodeId TreeExtractor::best(ClassId eclass) const { return best_.at(index(graph_->find(eclass))); }
double TreeExtractor::cost(ClassId eclass) const { return costs_.at(index(graph_->find(eclass))); }

}  // namespace onnxsat::egraph
