// Gives each region to the cheapest solver that can prove it: the sweep, then local search, then
// the integer program. Regions that repeat, as a network's layers do, are solved once.

#include "extract/solver/solve.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "extract/solver/budget_sweep.h"
#include "extract/solver/crossover.h"
#include "extract/solver/greedy.h"
#include "extract/solver/integer_program.h"
#include "extract/solver/presolve.h"
#include "extract/solver/sweep.h"

namespace onnxsat::extract {
namespace {

// The ceiling is at most 1e12 ticks, so millions of prices can be summed.
constexpr int kDigits = 12;
constexpr int kLeastExponent = -300;
constexpr std::uint32_t kMostOperators = 1 << 12;
// A sweep that comes this close leaves nothing worth the time of a linear program.
constexpr double kNegligibleGap = 5e-4;
constexpr double kWiderSweep = 8;
// The largest graph to search whole under a budget, unless there is a time limit to use up.
constexpr double kLargestKnapsack = 1000;
// For all the sweeps under a budget together. A step takes a few nanoseconds.
constexpr double kBudgetSteps = 4e8;
constexpr double kTimedBudgetSteps = 2e9;
// A large graph is left at this gap by the sweep under a budget.
constexpr double kThinning = 4e-4;
constexpr std::size_t kLargeGraph = 300;
constexpr double kFirstSlack = 2e-3;
constexpr double kSlackGrowth = 4;

std::vector<std::int64_t> fingerprint(const PricedGraph& graph) {
  std::vector<std::int64_t> key = {std::ssize(graph.roots)};
  key.insert(key.end(), graph.roots.begin(), graph.roots.end());
  for (const PricedNode& node : graph.nodes) {
    key.insert(key.end(),
               {node.owner, node.price.ticks, node.price.ties, std::ssize(node.children)});
    key.insert(key.end(), node.children.begin(), node.children.end());
  }
  return key;
}

struct Task {
  const PricedGraph* graph;
  Progress progress;
  bool finished = false;
};

Task start_task(const PricedGraph& graph, Solvers solvers, const Limits& limits) {
  if (solvers == Solvers::kGreedyOnly) return {&graph, solve_greedily(graph, limits), true};
  std::optional<Progress> swept;
  if (solvers == Solvers::kAll) swept = sweep(graph, limits.share(0.6));
  if (swept && swept->gap() > kNegligibleGap) {
    // It got through by dropping states, so more of them are likely to be quicker than HiGHS.
    std::optional<Progress> wider = sweep(graph, limits.times(kWiderSweep).share(0.3));
    if (wider && wider->gap() < swept->gap()) swept = std::move(wider);
  }
  if (swept && swept->gap() <= (limits.timed() ? 0 : kNegligibleGap)) {
    return {&graph, std::move(*swept), true};
  }
  Progress progress = solve_greedily(graph, limits);
  if (swept) {
    progress.offer(crossover(graph, progress.best.choices, swept->best.choices));
    progress.raise_bound(swept->bound);
  }
  const bool finished = progress.solved();
  return {&graph, std::move(progress), finished};
}

// Small regions go first, and leave the time that they do not need to the larger ones.
void finish_tasks(std::vector<Task>& tasks, const Limits& limits) {
  std::vector<std::pair<std::size_t, std::size_t>> open;
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    if (!tasks[index].finished) open.emplace_back(tasks[index].graph->size(), index);
  }
  std::ranges::sort(open);
  for (std::size_t done = 0; done < open.size() && !limits.expired(); ++done) {
    Task& task = tasks[open[done].second];
    const Limits share = limits.share(1 / static_cast<double>(open.size() - done));
    solve_integer_program(*task.graph, std::nullopt, share, task.progress);
  }
}

Choices settled_choices(const PricedGraph& graph, const Presolved& presolved) {
  Choices choices(graph.class_count(), kNoNode);
  for (const NodeId id : presolved.settled) choices[graph.nodes[id].owner] = id;
  return choices;
}

void copy_choices(const PricedGraph& graph, const Region& region, const Choices& local,
                  Choices& choices) {
  for (const NodeId id : local) {
    if (id != kNoNode) choices[graph.nodes[region.sources[id]].owner] = region.sources[id];
  }
}

// A selection that fits and beats the best is heavier than the lightest by less than the gap to the
// Lagrangian bound, so that much slack gives a proof. Less is tried first: it is quick, and what it
// finds shrinks the gap. `whole` is the cost of the whole problem, of which the graph is a part.
void sweep_with_rising_slack(const PricedGraph& graph, std::int64_t budget, ByteBound known,
                             double whole, const Limits& limits, Progress& progress) {
  const SweepPlan plan = plan_sweep(graph);
  const double floor = known.least_weight - known.byte_price * static_cast<double>(budget);
  BudgetSearch search{.budget = budget, .byte_price = known.byte_price};
  if (graph.nodes.size() >= kLargeGraph) {
    search.tolerance = static_cast<std::int64_t>(kThinning * whole);
  }
  std::int64_t steps = limits.scaled(limits.timed() ? kTimedBudgetSteps : kBudgetSteps);
  for (double slack = 1 + kFirstSlack * whole;; slack *= kSlackGrowth) {
    const double gap =
        static_cast<double>(progress.best.price.ticks - search.tolerance) - floor + 1;
    search.slack = gap < 2 * slack ? gap : slack;
    std::optional<BudgetAnswer> answer = sweep_within(plan, search, limits, steps);
    if (!answer) return;
    if (answer->best) {
      answer->best->choices.resize(graph.class_count());
      progress.offer(std::move(*answer->best));
    }
    const auto beyond = static_cast<std::int64_t>(floor + search.slack);
    progress.raise_bound(std::min(answer->bound, beyond));
    if (search.slack >= gap || beyond >= progress.best.price.ticks - search.tolerance) return;
  }
}

bool is_worth_branching(const PricedGraph& graph, const Progress& progress, double whole,
                        const Limits& limits) {
  if (progress.solved() || limits.expired()) return false;
  if (limits.timed()) return true;
  return static_cast<double>(progress.best.price.ticks - progress.bound) > kNegligibleGap * whole &&
         std::cmp_less_equal(graph.size(), limits.scaled(kLargestKnapsack));
}

}  // namespace

Pricing price_problem(const Problem& problem, std::span<const double> costs, double ceiling,
                      bool with_bytes) {
  const double exponent = ceiling > 0 ? std::ceil(std::log10(ceiling)) - kDigits : 0;
  Pricing pricing{.tick = std::pow(10.0, std::max<double>(exponent, kLeastExponent))};
  PricedGraph& graph = pricing.graph;
  graph.nodes.reserve(problem.nodes.size());
  for (NodeId id = 0; id < problem.nodes.size(); ++id) {
    const Node& source = problem.nodes[id];
    PricedNode& node = graph.nodes.emplace_back(source.owner, source.children);
    std::ranges::sort(node.children);
    node.children.erase(std::ranges::unique(node.children).begin(), node.children.end());
    node.removed = !std::isfinite(source.cost) || costs[id] > ceiling;
    node.in_start = source.owner < problem.start.size() && problem.start[source.owner] == id;
    if (node.removed) continue;
    node.price.ticks = std::llround(costs[id] / pricing.tick);
    node.price.ties =
        kTiesPerOperator * std::min(source.operators, kMostOperators) + (source.original ? 0 : 1);
    node.price.bytes = with_bytes ? source.bytes : 0;
  }
  graph.roots = problem.roots;
  std::ranges::sort(graph.roots);
  graph.roots.erase(std::ranges::unique(graph.roots).begin(), graph.roots.end());
  graph.index(problem.class_count);
  return pricing;
}

Progress solve(const PricedGraph& graph, const Choices& known, Solvers solvers,
               const Limits& limits) {
  const Presolved presolved = presolve(graph, Split::kIndependentRegions);
  std::map<std::vector<std::int64_t>, std::size_t> task_by_shape;
  std::vector<Task> tasks;
  std::vector<std::size_t> task_of;
  for (const Region& region : presolved.regions) {
    const auto [entry, is_new] = task_by_shape.try_emplace(fingerprint(region.graph), tasks.size());
    if (is_new) tasks.push_back(start_task(region.graph, solvers, limits));
    task_of.push_back(entry->second);
  }
  finish_tasks(tasks, limits);

  Choices choices = settled_choices(graph, presolved);
  std::int64_t bound = presolved.settled_price.ticks;
  for (std::size_t index = 0; index < task_of.size(); ++index) {
    const Progress& part = tasks[task_of[index]].progress;
    copy_choices(graph, presolved.regions[index], part.best.choices, choices);
    bound += part.bound;
  }
  Progress progress{.best = crossover(graph, known, trim(graph, choices).choices)};
  progress.raise_bound(bound);
  return progress;
}

Progress solve_within(const PricedGraph& graph, std::int64_t budget, ByteBound known,
                      Progress progress, Solvers solvers, const Limits& limits) {
  const Presolved presolved = presolve(graph, Split::kOneRegion);
  Choices choices = settled_choices(graph, presolved);
  Progress part{.best = {.price = progress.best.price - presolved.settled_price}};
  part.raise_bound(progress.bound - presolved.settled_price.ticks);
  const Price& settled = presolved.settled_price;
  const auto whole = static_cast<double>(progress.best.price.ticks);
  budget -= settled.bytes;
  known.least_weight -=
      static_cast<double>(settled.ticks) + known.byte_price * static_cast<double>(settled.bytes);
  for (const Region& region : presolved.regions) {
    sweep_with_rising_slack(region.graph, budget, known, whole, limits.share(0.6), part);
    if (solvers == Solvers::kAll && is_worth_branching(region.graph, part, whole, limits)) {
      solve_integer_program(region.graph, budget, limits, part);
    }
    copy_choices(graph, region, part.best.choices, choices);
  }
  if (presolved.regions.empty() || !part.best.choices.empty()) progress.offer(trim(graph, choices));
  progress.raise_bound(presolved.settled_price.ticks + part.bound);
  return progress;
}

}  // namespace onnxsat::extract
