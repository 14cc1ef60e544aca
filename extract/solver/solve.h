#pragma once

#include <cstdint>
#include <span>

#include "extract/extract.h"
#include "extract/solver/limits.h"
#include "extract/solver/priced_graph.h"

namespace onnxsat::extract {

// A problem in whole ticks. Its classes and nodes keep their numbers.
struct Pricing {
  PricedGraph graph;
  double tick = 1;  // the cost of one
};

// `costs` is by node, and stands in for the problem's own. Nodes dearer than `ceiling`, the cost
// of some acceptable selection, are removed. Bytes are priced only if `with_bytes`.
Pricing price_problem(const Problem& problem, std::span<const double> costs, double ceiling,
                      bool with_bytes);

// kSweepOnly is for solve_within, and the two beside it for solve.
enum class Solvers : std::uint8_t { kAll, kAllButSweep, kSweepOnly, kGreedyOnly };

// Presolves and solves each region, without regard to bytes. `known` is a trimmed solution.
Progress solve(const PricedGraph& graph, const Choices& known, Solvers solvers,
               const Limits& limits);

// No selection has fewer ticks than `least_weight` less `byte_price` for each of its bytes.
struct ByteBound {
  double byte_price = 0;
  double least_weight = 0;
};

// Searches all selections within the budget at once. `progress` holds one of them.
Progress solve_within(const PricedGraph& graph, std::int64_t budget, ByteBound known,
                      Progress progress, Solvers solvers, const Limits& limits);

}  // namespace onnxsat::extract
