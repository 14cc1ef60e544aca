// The front of the extractor: checks the problem, keeps to the budget, and validates the answer.
//
// A budget rarely binds, so the first search ignores it. If the answer is too large, each byte is
// given a price. The optimum at any price, less the price of the whole budget, is a lower bound
// (Lagrangian relaxation), and the secant method finds the best price in a few searches. Repeated
// layers all flip at the same price, so the last answers on either side of the budget are mixed to
// fill it. If a gap remains, a sweep that counts bytes closes it, guided by the best price.

#include "extract/extract.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "extract/solver/crossover.h"
#include "extract/solver/solve.h"
#include "io/error.h"

namespace onnxsat::extract {
namespace {

constexpr std::int64_t kMostBytes = std::int64_t{1} << 60;
constexpr int kMaxPrices = 10;
constexpr double kRounding = 1e-9;
// Without a time limit, a large problem is left at this gap rather than given to HiGHS whole.
constexpr double kCloseEnough = 5e-4;
constexpr std::size_t kLargeProblem = 300;

void check_input(const Problem& problem, const Options& options) {
  if (!(options.effort > 0)) throw Error("extraction", "the effort must be positive");
  if (options.time_limit && !(*options.time_limit >= 0)) {
    throw Error("extraction", "the time limit must not be negative");
  }
  const auto exists = [&](ClassId id) { return id < problem.class_count; };
  if (!std::ranges::all_of(problem.roots, exists)) {
    throw Error("extraction", "a root is not a class of the problem");
  }
  std::int64_t bytes = 0;
  for (NodeId id = 0; id < problem.nodes.size(); ++id) {
    const Node& node = problem.nodes[id];
    const auto reject = [&](std::string cause) {
      throw Error(fmt::format("extraction: node {}", id), std::move(cause));
    };
    if (!exists(node.owner) || !std::ranges::all_of(node.children, exists)) {
      reject("it names a class that does not exist");
    }
    if (node.cost != kUnusable && !(node.cost >= 0 && node.cost <= kLargestCost)) {
      reject(fmt::format("its cost {} is not between 0 and {}", node.cost, kLargestCost));
    }
    if (node.bytes < 0 || node.bytes > kMostBytes - bytes) {
      reject(fmt::format("its size of {} bytes is out of range", node.bytes));
    }
    bytes += node.bytes;
  }
}

class Extraction {
 public:
  Extraction(const Problem& problem, const Options& options)
      : problem_(problem), method_(options.method), limits_(options) {
    if (problem.start.empty()) return;
    start_ = evaluate(problem, problem.start);
    if (!fits(*start_)) throw Error("extraction", "the starting selection is over the budget");
  }

  Selection run() {
    Selection best = minimize(1, 0, first_selection(), limits_.share(problem_.budget ? 0.6 : 1));
    if (!fits(best)) best = shrink_to_budget(std::move(best));
    // Rounding to ticks must not let an answer be dearer than the start by a last digit.
    const double bound = best.lower_bound;
    if (start_ && start_->cost < best.cost) best = *start_;
    best.lower_bound = std::clamp(bound, 0.0, best.cost);
    if (!fits(best)) throw Error("extraction", "internal error: the answer is over the budget");
    return best;
  }

 private:
  [[nodiscard]] bool fits(const Selection& selection) const {
    return !problem_.budget || selection.bytes <= *problem_.budget;
  }

  [[nodiscard]] std::vector<double> node_costs(double per_cost, double per_byte) const {
    std::vector<double> costs;
    costs.reserve(problem_.nodes.size());
    for (const Node& node : problem_.nodes) {
      const double mixed = per_cost * node.cost + per_byte * static_cast<double>(node.bytes);
      costs.push_back(node.cost == kUnusable ? kUnusable : mixed);
    }
    return costs;
  }

  // Any valid selection. Its cost sets the size of a tick, so it should not be absurdly dear.
  [[nodiscard]] Selection first_selection() const {
    const std::vector<double> costs = node_costs(1, 0);
    const PricedGraph graph = price_problem(problem_, costs, kLargestCost, false).graph;
    const Choices choices = derive(graph, costs, Combine::kMax).choices;
    for (const ClassId root : problem_.roots) {
      if (choices[root] != kNoNode) continue;
      throw Error("extraction",
                  fmt::format("root class {} has no acyclic term of finite cost", root));
    }
    Selection derived = evaluate(problem_, choices);
    return start_ && start_->cost <= 2 * derived.cost ? *start_ : derived;
  }

  // Minimizes per_cost * cost + per_byte * bytes, which is also what the lower bound speaks of.
  [[nodiscard]] Selection minimize(double per_cost, double per_byte, const Selection& known,
                                   const Limits& limits) const {
    const auto value = [&](const Selection& selection) {
      return per_cost * selection.cost + per_byte * static_cast<double>(selection.bytes);
    };
    const Pricing pricing = price_problem(problem_, node_costs(per_cost, per_byte),
                                          value(known) * (1 + kRounding), false);
    const Solvers solvers = method_ == Method::kExact ? Solvers::kAll : Solvers::kGreedyOnly;
    const Progress progress = solve(pricing.graph, known.choices, solvers, limits);
    Selection selection = evaluate(problem_, progress.best.choices);
    selection.lower_bound = value(selection) - open_cost(progress, pricing);
    return selection;
  }

  static double open_cost(const Progress& progress, const Pricing& pricing) {
    return static_cast<double>(progress.best.price.ticks - progress.bound) * pricing.tick;
  }

  // Takes `base`, and each difference of `other` that helps and fits; most gain for a byte first.
  [[nodiscard]] Selection mix(const Selection& base, const Selection& other) const {
    const double ceiling = std::max(base.cost, other.cost);
    const PricedGraph graph = price_problem(problem_, node_costs(1, 0), ceiling, true).graph;
    std::vector<Difference> parts = differences(graph, base.choices, other.choices);
    std::erase_if(parts, [](const Difference& part) { return part.change >= Price{}; });
    std::ranges::stable_sort(parts, {}, [](const Difference& part) {
      if (part.change.bytes <= 0) return -kUnusable;
      return static_cast<double>(part.change.ticks) / static_cast<double>(part.change.bytes);
    });
    Choices choices = base.choices;
    std::int64_t bytes = base.bytes;
    for (const Difference& part : parts) {
      if (problem_.budget && bytes + part.change.bytes > *problem_.budget) continue;
      bytes += part.change.bytes;
      part.apply(other.choices, choices);
    }
    return evaluate(problem_, choices);
  }

  [[nodiscard]] Selection shrink_to_budget(Selection over) const {
    const auto budget = static_cast<double>(problem_.budget.value_or(0));
    double bound = over.lower_bound;
    ByteBound priced{.least_weight = bound};
    Selection within = start_ ? *start_ : smallest_selection(over);
    Selection best = mix(within, over);
    std::vector<bool> seen(problem_.nodes.size());
    note_nodes(within, seen);
    note_nodes(over, seen);
    for (int round = 0; round < kMaxPrices && !limits_.expired(); ++round) {
      const double price =
          (within.cost - over.cost) / static_cast<double>(over.bytes - within.bytes);
      if (price <= 0 || best.cost - bound <= kRounding * best.cost) break;
      const double line = within.cost + price * static_cast<double>(within.bytes);
      Selection next = minimize(1, price, within, limits_.share(0.25));
      if (next.lower_bound - price * budget > bound) {
        bound = next.lower_bound - price * budget;
        priced = {price, next.lower_bound};
      }
      const double value = next.cost + price * static_cast<double>(next.bytes);
      note_nodes(next, seen);
      (fits(next) ? within : over) = std::move(next);
      Selection filled = mix(within, over);
      best = filled.cost < best.cost ? mix(filled, best) : mix(best, filled);
      if (value >= line * (1 - kRounding)) break;
    }
    best.lower_bound = bound;
    if (!is_worth_branching(best)) return best;

    // The nodes seen so far make a narrow graph, quick to search even if the whole is too wide.
    std::vector<double> costs = node_costs(1, 0);
    for (NodeId id = 0; id < costs.size(); ++id) {
      if (!seen[id]) costs[id] = kUnusable;
    }
    best = branch_on_budget(best, costs, priced, Solvers::kSweepOnly);
    best.lower_bound = bound;
    if (!is_worth_branching(best)) return best;
    return branch_on_budget(best, node_costs(1, 0), priced, Solvers::kAll);
  }

  static void note_nodes(const Selection& selection, std::vector<bool>& seen) {
    for (const ClassId id : selection.order) seen[selection.choices[id]] = true;
  }

  [[nodiscard]] Selection smallest_selection(const Selection& known) const {
    Selection smallest = minimize(0, 1, known, limits_.share(0.3));
    if (fits(smallest)) return smallest;
    throw Error("extraction",
                fmt::format("found no selection within {} bytes; the smallest found has {}",
                            problem_.budget.value_or(0), smallest.bytes));
  }

  [[nodiscard]] bool is_worth_branching(const Selection& best) const {
    if (method_ != Method::kExact || limits_.expired() || best.gap() <= kRounding) return false;
    return limits_.timed() || problem_.nodes.size() < kLargeProblem || best.gap() > kCloseEnough;
  }

  [[nodiscard]] Selection branch_on_budget(const Selection& known, std::span<const double> costs,
                                           ByteBound priced, Solvers solvers) const {
    const Pricing pricing = price_problem(problem_, costs, known.cost, true);
    Progress progress{.best = trim(pricing.graph, known.choices)};
    progress.raise_bound(static_cast<std::int64_t>(known.lower_bound / pricing.tick));
    priced = {priced.byte_price / pricing.tick, priced.least_weight / pricing.tick};
    progress = solve_within(pricing.graph, problem_.budget.value_or(0), priced, progress, solvers,
                            limits_);
    Selection selection = evaluate(problem_, progress.best.choices);
    selection.lower_bound =
        std::max(known.lower_bound, selection.cost - open_cost(progress, pricing));
    return selection;
  }

  const Problem& problem_;
  Method method_;
  Limits limits_;
  std::optional<Selection> start_;
};

}  // namespace

Selection extract(const Problem& problem, const Options& options) {
  check_input(problem, options);
  return Extraction(problem, options).run();
}

}  // namespace onnxsat::extract
