// Explanations from a proof forest, after Nieuwenhuis and Oliveras. Each merge of two classes adds
// an edge between the two nodes that caused it, so the nodes of a class form a tree, and the path
// between two of them is the reason that they are equal. A path never changes once it exists, so
// the paths between the children of a congruence edge, and those of a merge's premises, are older
// than that edge: no reasoning is circular. Each pair of subterms is explained once, from a work
// list.

#include "egraph/explanation.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <unordered_set>
#include <utility>

#include "egraph/proof_forest.h"
#include "egraph/storage.h"

namespace onnxsat::egraph {
namespace {

const ProofForest& forest_of(const EGraph& graph) {
  const std::optional<ProofForest>& proofs = graph.storage().proofs;
  if (!proofs) {
    throw std::invalid_argument("the e-graph was made without recording");
  }
  return *proofs;
}

}  // namespace

void ProofForest::add_node(std::span<const ClassId> children) {
  edges_.push_back({.parent = NodeId{static_cast<std::uint32_t>(edges_.size())}});
  children_.insert(children_.end(), children.begin(), children.end());
  child_offsets_.push_back(children_.size());
}

void ProofForest::link(NodeId light, NodeId heavy, std::optional<Reason> reason, bool forward) {
  // Turns round the edges from `light` up to its root, to free its own slot for the new edge.
  Edge edge{heavy, reason, static_cast<std::uint32_t>(premise_offsets_.size() - 1), forward};
  premise_offsets_.push_back(premises_.size());
  for (NodeId node = light;;) {
    const Edge old = std::exchange(edges_[index(node)], edge);
    if (old.parent == node) {
      return;
    }
    edge = {node, old.reason, old.order, !old.forward};
    node = old.parent;
  }
}

void ProofForest::add_premises(std::span<const Premise> premises) {
  premises_.insert(premises_.end(), premises.begin(), premises.end());
  premise_offsets_.back() = premises_.size();
}

std::span<const Premise> ProofForest::premises(std::uint32_t order) const {
  const std::size_t offset = premise_offsets_[order];
  return std::span(premises_).subspan(offset, premise_offsets_[order + 1] - offset);
}

std::span<const ClassId> ProofForest::first_children(NodeId node) const {
  const std::size_t offset = child_offsets_[index(node)];
  return std::span(children_).subspan(offset, child_offsets_[index(node) + 1] - offset);
}

// Climbs from both in turn, so that the cost follows the path and not the depth of the tree.
NodeId ProofForest::common_ancestor(NodeId a, NodeId b) const {
  std::unordered_set<NodeId> seen{a, b};
  while (a != b) {
    const NodeId parent = edges_[index(a)].parent;
    if (parent != a && !seen.insert(parent).second) {
      return parent;
    }
    a = std::exchange(b, parent);
  }
  return a;
}

std::vector<Step> ProofForest::path(NodeId from, NodeId to) const {
  const NodeId top = common_ancestor(from, to);
  std::vector<Step> steps;
  for (NodeId node = from; node != top; node = edges_[index(node)].parent) {
    const Edge& edge = edges_[index(node)];
    steps.push_back({node, edge.parent, edge.reason, edge.forward, edge.order});
  }
  const auto ascent = static_cast<std::ptrdiff_t>(steps.size());
  for (NodeId node = to; node != top; node = edges_[index(node)].parent) {
    const Edge& edge = edges_[index(node)];
    steps.push_back({edge.parent, node, edge.reason, !edge.forward, edge.order});
  }
  std::reverse(steps.begin() + ascent, steps.end());
  return steps;
}

Node first_form(const EGraph& graph, NodeId node) {
  const Node current = graph.node(node);
  return {current.op, current.payload, forest_of(graph).first_children(node)};
}

Explanation explain(const EGraph& graph, NodeId from, NodeId to) {
  const ProofForest& forest = forest_of(graph);
  if (graph.class_of(from) != graph.class_of(to)) {
    throw std::invalid_argument("the nodes are in different classes");
  }
  std::vector<Chain> chains;
  std::map<std::pair<NodeId, NodeId>, std::uint32_t> chain_of_pair;
  const auto chain_between = [&](NodeId a, NodeId b) {
    const auto [entry, is_new] = chain_of_pair.try_emplace({a, b}, chains.size());
    if (is_new) {
      chains.push_back({a, b});
    }
    return entry->second;
  };
  chain_between(from, to);
  for (std::size_t done = 0; done < chains.size();) {
    std::vector<Step> steps = forest.path(chains[done].from, chains[done].to);
    for (Step& step : steps) {
      for (const Premise& premise : forest.premises(step.order)) {
        step.child_chains.push_back(chain_between(premise.from, premise.to));
      }
      const std::span<const ClassId> before = forest.first_children(step.from);
      const std::span<const ClassId> after = forest.first_children(step.to);
      for (std::size_t slot = 0; !step.reason && slot < before.size(); ++slot) {
        if (before[slot] != after[slot]) {
          step.child_chains.push_back(chain_between(founder(before[slot]), founder(after[slot])));
        }
      }
    }
    chains[done++].steps = std::move(steps);
  }
  return {std::move(chains)};
}

}  // namespace onnxsat::egraph
