#pragma once

#include <span>

#include "extract/solver/limits.h"
#include "extract/solver/priced_graph.h"

namespace onnxsat::extract {

// A good solution and a weak bound, in time linear in the graph.
Progress solve_greedily(const PricedGraph& graph, const Limits& limits);

// Derives a solution bottom-up under `weights`, improves it under the true prices, and merges
// what is better in it into `progress`.
void try_weights(const PricedGraph& graph, std::span<const double> weights, Combine combine,
                 const Limits& limits, Progress& progress);

// Local search from a valid solution.
Solution improve(const PricedGraph& graph, Solution solution, const Limits& limits);

}  // namespace onnxsat::extract
