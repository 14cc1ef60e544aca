#pragma once

#include <cstdint>
#include <optional>

#include "extract/solver/limits.h"
#include "extract/solver/priced_graph.h"

namespace onnxsat::extract {

// Improves both sides of `progress` until they meet or a limit is reached. With a budget, the best
// solution may be known by its price alone, and keeps empty choices unless it is beaten.
void solve_integer_program(const PricedGraph& graph, std::optional<std::int64_t> budget,
                           const Limits& limits, Progress& progress);

}  // namespace onnxsat::extract
