#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "egraph/egraph.h"

namespace onnxsat::egraph {

// Grows an e-graph at random, from so few operators that congruences are common.
class RandomGraph {
 public:
  struct Merge {
    NodeId a;
    NodeId b;
  };

  // One call of add, and the node that it gave.
  struct Term {
    Op op;
    Payload payload;
    std::vector<ClassId> children;
    NodeId node;
  };

  explicit RandomGraph(unsigned seed, Analysis* analysis = nullptr,
                       Recording recording = Recording::kOff)
      : graph(analysis, recording), random_(seed) {}

  std::uint32_t below(std::size_t limit) { return random_() % limit; }
  NodeId any_node() { return NodeId{below(graph.id_count())}; }

  // The reason of a merge is its index in `merges`.
  void grow(int steps) {
    for (int step = 0; step < steps; ++step) {
      if (graph.id_count() < 6 || below(6) != 0) {
        add_term();
      } else {
        merges.push_back({any_node(), any_node()});
        graph.merge(merges.back().a, merges.back().b, merges.size() - 1);
      }
      if (below(10) == 0) {
        graph.rebuild();
      }
    }
    graph.rebuild();
  }

  EGraph graph;
  std::vector<Term> terms;
  std::vector<Merge> merges;

 private:
  void add_term() {
    const std::uint32_t arity = graph.id_count() == 0 ? 0 : below(4);
    Term term{below(2), below(arity == 0 ? 3 : 2), {}, {}};
    for (std::uint32_t slot = 0; slot < arity; ++slot) {
      term.children.push_back(first_class(any_node()));
    }
    term.node = graph.add(term.op, term.payload, term.children).node;
    terms.push_back(term);
  }

  std::mt19937 random_;
};

}  // namespace onnxsat::egraph
