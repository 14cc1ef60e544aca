// Variants of the best selection. Each forbids one group of its nodes and extracts again, so that
// it differs in one place that matters rather than by a near-tie somewhere.

#include <algorithm>
#include <utility>

#include "extract/extract.h"
#include "extract/solver/crossover.h"
#include "extract/solver/solve.h"
#include "io/error.h"

namespace onnxsat::extract {
namespace {

// Some groups give no new selection: there may be no other way, or the same as before.
constexpr std::size_t kAttemptsPerVariant = 3;

// The new nodes of each place where the best selection departs from the start, most gain first.
Adjacency departures(const Problem& problem, const Selection& best) {
  if (problem.start.empty()) return {};
  const Selection start = evaluate(problem, problem.start);
  std::vector<double> costs(problem.nodes.size());
  std::ranges::transform(problem.nodes, costs.begin(), &Node::cost);
  const PricedGraph graph = price_problem(problem, costs, start.cost, false).graph;
  std::vector<Difference> parts = differences(graph, start.choices, best.choices);
  std::ranges::stable_sort(parts, {}, &Difference::change);
  Adjacency groups;
  for (const Difference& part : parts) {
    auto& group = groups.emplace_back();
    for (const ClassId id : part.classes) {
      if (best.choices[id] != kNoNode) group.push_back(best.choices[id]);
    }
  }
  return groups;
}

// Each chosen node whose class has another way, alone: new nodes first, and dear ones first.
Adjacency single_choices(const Problem& problem, const Selection& best) {
  std::vector<bool> has_other(problem.class_count);
  for (NodeId id = 0; id < problem.nodes.size(); ++id) {
    const Node& node = problem.nodes[id];
    if (node.cost != kUnusable && best.choices[node.owner] != id) has_other[node.owner] = true;
  }
  Adjacency groups;
  for (const ClassId id : best.order) {
    if (has_other[id]) groups.push_back({best.choices[id]});
  }
  std::ranges::stable_sort(groups, {}, [&](const std::vector<NodeId>& group) {
    return std::pair(problem.nodes[group[0]].original, -problem.nodes[group[0]].cost);
  });
  return groups;
}

std::optional<Selection> extract_without(Problem problem, const std::vector<NodeId>& forbidden,
                                         const Options& options) {
  for (const NodeId id : forbidden) {
    Node& node = problem.nodes[id];
    node.cost = kUnusable;
    if (node.owner < problem.start.size() && problem.start[node.owner] == id) problem.start.clear();
  }
  try {
    return extract(problem, options);
  } catch (const Error&) {
    // The problem was well formed, so nothing is left without these nodes.
    return std::nullopt;
  }
}

}  // namespace

std::vector<Selection> extract_variants(const Problem& problem, std::size_t count,
                                        const Options& options) {
  if (count == 0) return {};
  const Limits limits(options);
  Options each = options;
  const auto share_time = [&](std::size_t searches) {
    if (limits.timed()) each.time_limit = limits.seconds_left() / static_cast<double>(searches);
  };
  share_time(std::min<std::size_t>(count, 2));
  std::vector<Selection> variants = {extract(problem, each)};

  Adjacency groups = departures(problem, variants[0]);
  for (auto& group : single_choices(problem, variants[0])) groups.push_back(std::move(group));
  for (std::size_t attempt = 0; attempt < groups.size(); ++attempt) {
    if (variants.size() == count || attempt / kAttemptsPerVariant >= count) break;
    if (limits.expired()) break;
    share_time(count - variants.size());
    std::optional<Selection> variant = extract_without(problem, groups[attempt], each);
    if (!variant || std::ranges::contains(variants, variant->choices, &Selection::choices))
      continue;
    variant->lower_bound = std::min(variants[0].lower_bound, variant->cost);
    variants.push_back(std::move(*variant));
  }
  std::ranges::stable_sort(variants.begin() + 1, variants.end(), {}, &Selection::cost);
  return variants;
}

}  // namespace onnxsat::extract
