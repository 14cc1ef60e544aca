#pragma once

// What the user would gain by vouching for facts about sizes that the model does not prove.

#include <optional>
#include <string>
#include <vector>

#include "optimizer/optimize.h"

namespace onnxsat::optimizer {

struct AssumptionAdvice {
  // As --assume takes them. Each is true at the typical sizes.
  std::vector<std::string> conditions;
  // The modelled cost with them.
  double cost;
};

// Optimizes again with each guess: that equal names are equal sizes, that no size is 0, and that
// the guards which held a rule back are true. Nothing if they gain nothing.
std::optional<AssumptionAdvice> advise_assumptions(const Optimization& optimization);

}  // namespace onnxsat::optimizer
