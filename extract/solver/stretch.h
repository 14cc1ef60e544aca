#pragma once

#include <cstdint>
#include <vector>

#include "extract/solver/limits.h"
#include "extract/solver/priced_graph.h"

namespace onnxsat::extract {

// Choices from the roots down to some place: what they cost and which classes they still need.
struct Demand {
  std::vector<ClassId> awaited;
  Price price;
};

// A part of a graph between two places where few classes can be awaited.
struct Stretch {
  std::vector<Demand> entries;
  std::vector<ClassId> classes;
  std::vector<ClassId> roots;  // those among the classes
  std::vector<ClassId> exits;  // the classes below that the entries or the stretch may await
};

struct Passage {
  std::size_t entry = 0;
  std::vector<NodeId> nodes;
  Demand exit;
  std::int64_t loss = 0;  // how many ticks cheaper the best such passage might be
};

// The cheapest way through the stretch for each subset of its exits, by the integer program.
std::vector<Passage> find_passages(const PricedGraph& graph, const Stretch& stretch,
                                   const Limits& limits);

}  // namespace onnxsat::extract
