#pragma once

// What an application of a rule rests on, for the e-graph's record of merges. A pattern matches
// e-classes, but an explanation speaks of terms: that an operand equals the node matched below it
// is itself the work of earlier rules. All this needs egraph::Recording::kOn.

#include <optional>
#include <vector>

#include "rules/saturation/attempt.h"

namespace onnxsat::rules {

// As add_right_side(), over the very terms that the matched nodes read. Appends to `premises` the
// equalities that the match and its right side take for granted.
std::optional<std::vector<ClassId>> derive_right_side(TensorEGraph& graph, Replacement replacement,
                                                      std::vector<egraph::Premise>& premises);

}  // namespace onnxsat::rules
