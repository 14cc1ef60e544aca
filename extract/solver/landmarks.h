#pragma once

#include <cstdint>
#include <vector>

#include "extract/solver/limits.h"
#include "extract/solver/priced_graph.h"

namespace onnxsat::extract {

struct Landmarks {
  Adjacency sets;                  // every solution has a node of each
  std::int64_t bound = 0;          // no solution costs less,
  std::vector<std::int64_t> rest;  // and each node that it has adds this much more
};

// `costs` is by node, and need not be the graph's own.
Landmarks find_landmarks(const PricedGraph& graph, std::vector<std::int64_t> costs,
                         const Limits& limits);

}  // namespace onnxsat::extract
