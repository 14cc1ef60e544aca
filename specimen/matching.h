#pragma once

// What the optimizer's own matcher makes of a specimen.

#include <cstdint>

#include "rules/language/rule.h"
#include "tensor/graph.h"

namespace onnxsat::specimen {

enum class Reaction : std::uint8_t {
  none,
  // The left side and its conditions are met, but the right side may not be added.
  matches,
  fires,
};

// At the best place in a graph in normal form with static sizes. Throws Error for a mistake in the
// rule.
Reaction reaction_of(const rules::Rule& rule, const tensor::Graph& graph);

}  // namespace onnxsat::specimen
