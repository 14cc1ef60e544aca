#pragma once

#include <span>

#include "extract/solver/priced_graph.h"

namespace onnxsat::extract {

// Leaves one node in each class of every small part that can be decided by itself. The caller must
// index the graph again. Ties aside, the order of `classes` matters only for speed: parents first.
void decide_modules(PricedGraph& graph, std::span<const ClassId> classes);

}  // namespace onnxsat::extract
