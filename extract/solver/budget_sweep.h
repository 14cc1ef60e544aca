#pragma once

#include <cstdint>
#include <optional>

#include "extract/solver/limits.h"
#include "extract/solver/priced_graph.h"
#include "extract/solver/sweep_plan.h"

namespace onnxsat::extract {

// A selection's weight is its ticks plus `byte_price` for each byte.
struct BudgetSearch {
  std::int64_t budget = 0;
  double byte_price = 0;
  double slack = 0;            // selections that outweigh the lightest by more may be passed over
  std::int64_t tolerance = 0;  // how many ticks the answer may be dearer than the bound
};

struct BudgetAnswer {
  std::optional<Solution> best;
  std::int64_t bound = 0;  // in ticks, for the selections within both the budget and the slack
};

// The sweep under a budget. It takes its work off `steps`, and has no answer if they run out.
std::optional<BudgetAnswer> sweep_within(const SweepPlan& plan, const BudgetSearch& search,
                                         const Limits& limits, std::int64_t& steps);

}  // namespace onnxsat::extract
