#pragma once

// What each rule did in a search, and what each group is worth.

#include <optional>
#include <string>
#include <vector>

#include "optimizer/optimize.h"

namespace onnxsat::optimizer {

struct RuleRow {
  egraph::RuleReport report;
  // How often the output relies on it.
  int used = 0;
};

struct GroupRow {
  // The sums over its rules, under the group's name.
  RuleRow total;
  // Those that matched.
  std::vector<RuleRow> rules;
  // How many modelled microseconds dearer the result is without the group.
  std::optional<double> loss;
};

// The groups that matched in the main graph.
std::vector<GroupRow> tabulate_rules(const Optimization& optimization);

// Searches again without each group, and puts the one with the greatest loss first.
void weigh_groups(const Optimization& optimization, std::vector<GroupRow>& groups);

}  // namespace onnxsat::optimizer
