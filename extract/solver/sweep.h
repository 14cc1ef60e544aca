#pragma once

#include <optional>

#include "extract/solver/limits.h"
#include "extract/solver/priced_graph.h"

namespace onnxsat::extract {

// Dynamic programming along a narrow graph, in linear time. There is no answer if much of the
// graph is too wide.
std::optional<Progress> sweep(const PricedGraph& graph, const Limits& limits);

}  // namespace onnxsat::extract
