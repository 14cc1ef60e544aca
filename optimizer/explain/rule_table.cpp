#include "optimizer/explain/rule_table.h"

#include <algorithm>

#include "optimizer/explain/draft.h"

namespace onnxsat::optimizer {
namespace {

double cost_without(const Optimization& optimization, const std::string& group) {
  Options options = optimization.options();
  if (options.progress) options.progress("searching without " + group);
  options.progress = nullptr;
  options.record = false;
  std::erase_if(options.rules, [&](const rules::Rule* rule) { return rule->group == group; });
  const tensor::Graph& source = optimization.search().egraph().source();
  const std::int64_t budget = optimization.search().select_options().byte_budget.value_or(0);
  Search search(source, optimization.input(), options,
                std::max<std::int64_t>(budget - constant_bytes(source), 0));
  search.run();
  // A result that is dearer than the input would not be kept.
  const double cost = written_cost(draft_of(search), optimization);
  if (optimization.proposal().job().must_rewrite) return cost;
  return std::min(cost, optimization.before().estimate.total);
}

}  // namespace

std::vector<GroupRow> tabulate_rules(const Optimization& optimization) {
  const std::vector<egraph::RuleReport>& reports = optimization.search().report().rules;
  std::map<std::string, int> used = optimization.rules_used();
  std::map<std::string, GroupRow> by_name;
  for (std::size_t i = 0; i < reports.size(); ++i) {
    const RuleRow row{reports[i], used[reports[i].name]};
    GroupRow& group = by_name[optimization.search().rules()[i]->group];
    group.total.report.matches += row.report.matches;
    group.total.report.applications += row.report.applications;
    group.total.report.nodes_added += row.report.nodes_added;
    group.total.report.seconds += row.report.seconds;
    group.total.used += row.used;
    if (row.report.matches > 0) group.rules.push_back(row);
  }
  std::vector<GroupRow> groups;
  for (auto& [name, group] : by_name) {
    group.total.report.name = name;
    if (!group.rules.empty()) groups.push_back(std::move(group));
  }
  return groups;
}

void weigh_groups(const Optimization& optimization, std::vector<GroupRow>& groups) {
  const double with_all = optimization.after().estimate.total;
  for (GroupRow& group : groups) {
    // Without the ways out there may be no result to compare.
    if (!std::ranges::contains(optimization.options().rules, group.total.report.name,
                               &rules::Rule::group))
      continue;
    const double loss = cost_without(optimization, group.total.report.name) - with_all;
    // Sums of the same times in another order differ in their last bits.
    group.loss = std::abs(loss) < 1e-9 * with_all ? 0 : loss;
  }
  std::ranges::stable_sort(groups, std::greater{}, &GroupRow::loss);
}

}  // namespace onnxsat::optimizer
