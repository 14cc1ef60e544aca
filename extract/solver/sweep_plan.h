#pragma once

#include <cstdint>
#include <vector>

#include "extract/solver/priced_graph.h"

namespace onnxsat::extract {

// An order in which to sweep a graph, so that few classes are live: used by a class that has had
// its turn, but yet to have their own.
struct SweepPlan {
  PricedGraph graph;  // the given one, with free classes and nodes added at the end
  Adjacency edges;    // by class: at least the children of its nodes
  Adjacency turns;    // the strongly connected components of those edges, parents first
  std::vector<std::uint32_t> turn_of;     // by class
  std::vector<std::uint32_t> live_after;  // by turn: how many classes are live
};

SweepPlan plan_sweep(const PricedGraph& graph);

}  // namespace onnxsat::extract
