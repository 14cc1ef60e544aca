// Exact extraction of any graph, as an integer program with a column for each node and each class:
//
//   a class is in use = the sum of its nodes, and a root is in use;
//   for each class and child class: the sum of the nodes that need the child <= the child is in
//   use; for a set S of classes and k in S: k is in use <= the sum of S's nodes with no child in S.
//
// The last family rules out cycles, and is added only where it is violated. With a root as k it
// gives the landmarks, without which the relaxation halves its demand wherever two alternatives
// meet again, and bounds a deep graph by almost nothing. The relaxation is tightened first; it
// often proves the answer alone, and otherwise fixes most nodes before branching starts.

#include "extract/solver/integer_program.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "extract/solver/greedy.h"
#include "extract/solver/landmarks.h"
#include "extract/solver/linear_program.h"

namespace onnxsat::extract {
namespace {

// The objective's unit. A whole problem is about 1e12 ticks, and powers of ten keep costs integral.
constexpr double kLargestObjective = 1e6;
constexpr double kTolerance = 1e-5;
constexpr double kLeastViolation = 0.01;

constexpr double kRelaxationRounds = 30;
constexpr int kMaxStalledRounds = 4;
// An iteration's time grows with the program, so these counts are divided by the graph's size.
constexpr double kIterationWork = 1e9;
constexpr double kBranchingWork = 4e5;
constexpr double kChecksPerRestart = 20;
constexpr double kLeastSize = 1000;
// Without a time limit, a large graph is left at this gap.
constexpr double kCloseEnough = 5e-4;
constexpr std::size_t kLargeProgram = 3000;

class IntegerProgram {
 public:
  IntegerProgram(const PricedGraph& graph, std::optional<std::int64_t> budget, const Limits& limits,
                 Progress& progress)
      : graph_(graph),
        budget_(budget),
        limits_(limits),
        progress_(progress),
        size_(std::max(kLeastSize, static_cast<double>(graph.size()))),
        in_set_(graph.class_count()) {
    for (const PricedNode& node : graph.nodes) grain_ = std::gcd(grain_, node.price.ticks);
    grain_ = std::max<std::int64_t>(grain_, 1);
    while (static_cast<double>(progress.best.price.ticks) > kLargestObjective * unit_) unit_ *= 10;
  }

  void run() {
    std::vector<std::int64_t> ticks;
    ticks.reserve(graph_.nodes.size());
    for (const PricedNode& node : graph_.nodes) ticks.push_back(node.price.ticks);
    const Landmarks landmarks = find_landmarks(graph_, ticks, limits_.share(0.25));
    progress_.raise_bound(landmarks.bound);
    try_guide(std::vector<double>(landmarks.rest.begin(), landmarks.rest.end()));
    if (done()) return;

    LinearProgram program = build(landmarks);
    if (tighten_relaxation(program) && !is_far_behind()) branch(program);
  }

 private:
  [[nodiscard]] bool done() const {
    if (progress_.solved() || limits_.expired()) return true;
    return !limits_.timed() && size_ > kLargeProgram && progress_.gap() <= kCloseEnough;
  }

  // Whether the relaxation is so much weaker than a bound from elsewhere that branching within the
  // default counts would not catch up.
  [[nodiscard]] bool is_far_behind() const {
    const double best = objective(progress_.best.price.ticks);
    return !limits_.timed() && size_ > kLeastSize &&
           best - best_bound_ > 2 * progress_.gap() * best;
  }

  [[nodiscard]] std::size_t class_column(ClassId id) const { return graph_.nodes.size() + id; }
  [[nodiscard]] double objective(std::int64_t ticks) const {
    return static_cast<double>(ticks) / unit_;
  }

  LinearProgram build(const Landmarks& landmarks) {
    std::vector<double> costs(graph_.nodes.size() + graph_.class_count());
    for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
      costs[id] = objective(graph_.nodes[id].price.ticks);
    }
    LinearProgram program(costs);
    for (const ClassId root : graph_.roots) program.fix(class_column(root), 1);
    for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
      if (landmarks.bound + landmarks.rest[id] > progress_.best.price.ticks) program.fix(id, 0);
    }
    add_class_rows();
    for (const auto& landmark : landmarks.sets) add_landmark(landmark);
    if (budget_) {
      Row& row = rows_.emplace_back(Row{.upper = static_cast<double>(*budget_)});
      for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
        const std::int64_t bytes = graph_.nodes[id].price.bytes;
        if (bytes > *budget_) program.fix(id, 0);
        if (bytes > 0 && bytes <= *budget_) row.add(id, static_cast<double>(bytes));
      }
    }
    flush_rows(program);
    return program;
  }

  void add_class_rows() {
    std::map<std::pair<ClassId, ClassId>, std::vector<NodeId>> needing;
    for (ClassId id = 0; id < graph_.class_count(); ++id) {
      Row& row = rows_.emplace_back(Row{.lower = 0, .upper = 0});
      row.add(class_column(id), -1);
      for (const NodeId member : graph_.members[id]) {
        row.add(member, 1);
        for (const ClassId child : graph_.nodes[member].children) {
          needing[{id, child}].push_back(member);
        }
      }
    }
    for (const auto& [edge, nodes] : needing) {
      Row& row = rows_.emplace_back(Row{.upper = 0});
      row.add(class_column(edge.second), -1);
      for (const NodeId id : nodes) row.add(id, 1);
      // The child must be computed without this class, which rules out cycles of two.
      if (const auto back = needing.find({edge.second, edge.first}); back != needing.end()) {
        for (const NodeId id : back->second) row.add(id, 1);
      }
    }
  }

  void add_landmark(std::vector<NodeId> landmark) {
    std::ranges::sort(landmark);
    if (!known_landmarks_.insert(landmark).second) return;
    Row& row = rows_.emplace_back(Row{.lower = 1});
    for (const NodeId id : landmark) row.add(id, 1);
  }

  bool flush_rows(LinearProgram& program) {
    if (rows_.empty()) return false;
    program.add_rows(std::exchange(rows_, {}));
    return true;
  }

  // Returns whether branching is worth a try.
  bool tighten_relaxation(LinearProgram& program) {
    std::int64_t iterations = limits_.scaled(kIterationWork / size_);
    double last_bound = -1;
    int stalled = 0;
    const std::int64_t rounds = limits_.scaled(kRelaxationRounds * (limits_.timed() ? 10 : 1));
    for (std::int64_t round = 0; round < rounds && stalled < kMaxStalledRounds; ++round) {
      const ProgramResult result = program.solve_relaxation(iterations, limits_);
      if (!result.optimal) return false;
      iterations -= result.work + static_cast<std::int64_t>(size_ / 8);
      accept_bound(result.bound);
      round_to_solution(result.values);
      if (done()) return false;
      fix_by_reduced_cost(program, result);
      const double open = objective(progress_.best.price.ticks) - result.bound;
      stalled = result.bound - last_bound < 0.01 * open ? stalled + 1 : 0;
      last_bound = result.bound;
      for (const double least : {kTolerance, 0.2, 0.45}) cut_cycles(result.values, least);
      cut_landmarks(result.values);
      if (!flush_rows(program)) break;
    }
    return true;
  }

  void branch(LinearProgram& program) {
    std::int64_t checks = limits_.scaled(kBranchingWork / size_);
    while (!done() && (limits_.timed() || static_cast<double>(checks) > kChecksPerRestart)) {
      const ProgramResult result = program.solve_integral(best_point(), checks, limits_);
      checks -= result.work + static_cast<std::int64_t>(kChecksPerRestart);
      if (result.values.empty()) return;
      accept_bound(result.bound);
      round_to_solution(result.values);
      cut_cycles(result.values, 0.5);
      if (!flush_rows(program) || !result.optimal) return;
    }
  }

  // Every cost is a multiple of the grain, so a bound rounds up to one.
  void accept_bound(double bound) {
    if (bound + kTolerance >= objective(progress_.best.price.ticks)) {
      progress_.raise_bound(progress_.best.price.ticks);
    }
    const double grains = (bound - 10 * kTolerance) * unit_ / static_cast<double>(grain_);
    progress_.raise_bound(static_cast<std::int64_t>(std::ceil(grains)) * grain_);
    best_bound_ = std::max(best_bound_, bound);
  }

  void fix_by_reduced_cost(LinearProgram& program, const ProgramResult& result) const {
    const double room = objective(progress_.best.price.ticks) - result.bound + 100 * kTolerance;
    for (std::size_t column = 0; column < result.values.size(); ++column) {
      if (result.values[column] < kTolerance && result.reduced_costs[column] > room) {
        program.fix(column, 0);
      }
    }
  }

  // Weights that favour the nodes that the point uses.
  [[nodiscard]] std::vector<double> discounted(const std::vector<double>& values) const {
    std::vector<double> weights(graph_.nodes.size());
    for (NodeId id = 0; id < weights.size(); ++id) {
      const double unused = values[id] > 1 - kTolerance ? 0 : 1 - values[id];
      weights[id] = unused * (graph_.nodes[id].weight() + unit_);
    }
    return weights;
  }

  void round_to_solution(const std::vector<double>& values) {
    try_guide(discounted(values));
    accept_bound(best_bound_);
  }

  void try_guide(const std::vector<double>& weights) {
    if (!budget_) {
      try_weights(graph_, weights, Combine::kSum, limits_, progress_);
      return;
    }
    Solution solution = trim(graph_, derive(graph_, weights, Combine::kSum).choices);
    if (solution.price.bytes <= *budget_) progress_.offer(std::move(solution));
  }

  [[nodiscard]] std::vector<double> best_point() const {
    const Choices& choices = progress_.best.choices;
    if (choices.empty()) return {};
    std::vector<double> point(graph_.nodes.size() + graph_.class_count());
    for (ClassId id = 0; id < choices.size(); ++id) {
      if (choices[id] != kNoNode) point[choices[id]] = point[class_column(id)] = 1;
    }
    return point;
  }

  // Tries as S each strongly connected component of the nodes whose value is above `least`.
  void cut_cycles(const std::vector<double>& values, double least) {
    Adjacency edges(graph_.class_count());
    for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
      const PricedNode& node = graph_.nodes[id];
      if (values[id] <= least) continue;
      edges[node.owner].insert(edges[node.owner].end(), node.children.begin(), node.children.end());
    }
    for (const auto& component : strong_components(edges).vertices) {
      if (component.size() < 2) continue;
      if (!cut_set(component, values)) cut_set(some_cycle(component, edges), values);
    }
  }

  // Follows edges within the component until a class repeats.
  std::vector<ClassId> some_cycle(const std::vector<ClassId>& component, const Adjacency& edges) {
    mark(component);
    std::vector<ClassId> walk;
    std::set<ClassId> visited;
    ClassId id = component[0];
    while (visited.insert(id).second) {
      walk.push_back(id);
      id = *std::ranges::find_if(edges[id], [&](ClassId child) { return is_marked(child); });
    }
    return {std::ranges::find(walk, id), walk.end()};
  }

  bool cut_set(const std::vector<ClassId>& classes, const std::vector<double>& values) {
    mark(classes);
    Row row{.lower = 0};
    double leaving = 0;
    for (const ClassId id : classes) {
      for (const NodeId member : graph_.members[id]) {
        const auto& children = graph_.nodes[member].children;
        if (std::ranges::any_of(children, [&](ClassId child) { return is_marked(child); }))
          continue;
        row.add(member, 1);
        leaving += values[member];
      }
    }
    const auto use_of = [&](ClassId id) { return values[class_column(id)]; };
    const ClassId most_used = std::ranges::max(classes, {}, use_of);
    if (use_of(most_used) < leaving + kLeastViolation) return false;
    row.add(class_column(most_used), -1);
    rows_.push_back(std::move(row));
    return true;
  }

  void cut_landmarks(const std::vector<double>& values) {
    std::vector<std::int64_t> costs;
    costs.reserve(graph_.nodes.size());
    for (const double weight : discounted(values)) costs.push_back(std::llround(weight));
    for (const auto& landmark : find_landmarks(graph_, costs, limits_.share(0.1)).sets) {
      double covered = 0;
      for (const NodeId id : landmark) covered += values[id];
      if (covered < 1 - kLeastViolation) add_landmark(landmark);
    }
  }

  void mark(const std::vector<ClassId>& classes) {
    ++stamp_;
    for (const ClassId id : classes) in_set_[id] = stamp_;
  }
  [[nodiscard]] bool is_marked(ClassId id) const { return in_set_[id] == stamp_; }

  const PricedGraph& graph_;
  std::optional<std::int64_t> budget_;
  const Limits& limits_;
  Progress& progress_;
  double size_;
  double unit_ = 1;  // ticks in one unit of the objective
  std::int64_t grain_ = 0;
  double best_bound_ = 0;
  std::vector<Row> rows_;  // not yet in the program
  std::set<std::vector<NodeId>> known_landmarks_;
  std::vector<std::uint32_t> in_set_;
  std::uint32_t stamp_ = 0;
};

}  // namespace

void solve_integer_program(const PricedGraph& graph, std::optional<std::int64_t> budget,
                           const Limits& limits, Progress& progress) {
  IntegerProgram(graph, budget, limits, progress).run();
}

}  // namespace onnxsat::extract
