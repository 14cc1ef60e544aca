#include "cost/selection/select.h"

#include <algorithm>

#include "cost/selection/expansion.h"
#include "extract/extract.h"

namespace onnxsat::cost {
namespace {

// The input model as a selection, fused as far as it goes or not at all. Classes that it cannot
// reach get no node.
extract::Choices original_choices(const extract::Problem& problem, bool fused) {
  extract::Choices choices(problem.class_count, extract::kNoNode);
  std::vector<std::vector<extract::NodeId>> parents(problem.class_count);
  std::vector<std::size_t> missing(problem.nodes.size());
  std::vector<extract::NodeId> ready;
  for (extract::NodeId id = 0; id < problem.nodes.size(); ++id) {
    const extract::Node& node = problem.nodes[id];
    if (!node.original || (!fused && node.operators > 1)) continue;
    missing[id] = node.children.size();
    for (const extract::ClassId child : node.children) parents[child].push_back(id);
    if (node.children.empty()) ready.push_back(id);
  }
  while (!ready.empty()) {
    const extract::NodeId id = ready.back();
    ready.pop_back();
    const extract::Node& node = problem.nodes[id];
    extract::NodeId& choice = choices[node.owner];
    if (choice == extract::kNoNode) {
      choice = id;
      for (const extract::NodeId parent : parents[node.owner]) {
        if (--missing[parent] == 0) ready.push_back(parent);
      }
    } else if (node.operators > problem.nodes[choice].operators) {
      choice = id;
    }
  }
  return choices;
}

std::optional<extract::Selection> original_selection(const extract::Problem& problem, bool fused) {
  const extract::Choices choices = original_choices(problem, fused);
  const auto is_reached = [&](extract::ClassId root) { return choices[root] != extract::kNoNode; };
  if (!std::ranges::all_of(problem.roots, is_reached)) return std::nullopt;
  return extract::evaluate(problem, choices);
}

void start_from_original(extract::Problem& problem) {
  const auto fused = original_selection(problem, true);
  if (!fused) return;
  // Two fused kernels may take in one node, and so count its weights twice.
  const bool is_over_budget = problem.budget && fused->bytes > *problem.budget;
  const extract::Selection start =
      is_over_budget ? original_selection(problem, false).value_or(*fused) : *fused;
  problem.start = start.choices;
  if (problem.budget) problem.budget = std::max(*problem.budget, start.bytes);
}

// Two states of one value may have taken different ways. The first in the order wins, and since
// its operands were settled before it, there is no cycle.
Selection settle(const extract::Selection& solved, const Expansion& expansion,
                 const tensor::Alternatives& alternatives) {
  tensor::Choices first(alternatives.values.size(), -1);
  for (const extract::ClassId id : solved.order) {
    for (const WayId way : expansion.ways[solved.choices[id]]) {
      if (first[way.value] < 0) first[way.value] = static_cast<int>(way.way);
    }
  }
  Selection selection{.choices = tensor::Choices(alternatives.values.size(), -1),
                      .cost = solved.cost,
                      .lower_bound = solved.lower_bound,
                      .gap = solved.gap()};
  std::vector<std::uint32_t> pending = alternatives.roots;
  while (!pending.empty()) {
    const std::uint32_t index = pending.back();
    pending.pop_back();
    if (index == kNoValue || selection.choices[index] >= 0) continue;
    const auto& value = alternatives.values[index];
    const int way = value.constant ? 0 : first[index];
    selection.choices[index] = way;
    selection.stored_bytes += value.stored_bytes;
    if (!value.constant)
      pending.append_range(value.ways.at(static_cast<std::size_t>(way)).operands);
  }
  return selection;
}

}  // namespace

std::vector<Selection> select_several(const tensor::Alternatives& alternatives,
                                      const Context& context, std::size_t count,
                                      const SelectOptions& options) {
  const Workload workload(alternatives, context);
  Expansion expansion = expand(workload, options);
  extract::Problem& problem = expansion.named.problem;
  start_from_original(problem);
  const extract::Options limits{
      .method = options.exact ? extract::Method::kExact : extract::Method::kGreedy,
      .time_limit = options.time_limit};
  // Variants that differ only in states are one selection, so a few more are asked for.
  const std::vector<extract::Selection> solved =
      count > 1 ? extract::extract_variants(problem, 2 * count, limits)
                : std::vector{extract::extract(problem, limits)};
  std::vector<Selection> selections;
  for (const extract::Selection& variant : solved) {
    Selection selection = settle(variant, expansion, alternatives);
    if (selections.size() < count &&
        !std::ranges::contains(selections, selection.choices, &Selection::choices)) {
      selections.push_back(std::move(selection));
    }
  }
  return selections;
}

Selection select(const tensor::Alternatives& alternatives, const Context& context,
                 const SelectOptions& options) {
  return std::move(select_several(alternatives, context, 1, options).front());
}

std::string priced_json(const tensor::Alternatives& alternatives, const Context& context,
                        const SelectOptions& options) {
  Expansion expansion = expand(Workload(alternatives, context), options);
  start_from_original(expansion.named.problem);
  return extract::egraph_json(expansion.named);
}

}  // namespace onnxsat::cost
