// Greedy extraction: bottom-up choices, then local search on the true cost of the DAG.
//
// Reference counts tell exactly what switching one class to another node adds and frees. One
// switch never finds a merged operator, since its first consumer pays for all of it. So a switch
// that loses is followed by the switches that it makes attractive, and the whole move is kept or
// undone together.

#include "extract/solver/greedy.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "extract/solver/crossover.h"

namespace onnxsat::extract {
namespace {

constexpr int kMaxPasses = 12;
constexpr double kGreedyStepsPerEdge = 150;
constexpr double kLeastGreedySteps = 2e5;
constexpr std::size_t kMaxNewClasses = 400;
constexpr std::size_t kMaxFollowers = 400;

class LocalSearch {
 public:
  LocalSearch(const PricedGraph& graph, const Limits& limits)
      : graph_(graph),
        limits_(limits),
        component_(strong_components(graph.class_edges()).of),
        seen_(graph.class_count()),
        steps_left_(limits.scaled(kLeastGreedySteps +
                                  kGreedyStepsPerEdge * static_cast<double>(graph.size()))) {}

  Solution run(Solution solution) {
    const std::vector<double> weights = graph_.weights();
    bool compound = false;
    for (int pass = 0; pass < kMaxPasses && steps_left_ > 0 && !limits_.expired(); ++pass) {
      // A class that is not in use stands ready with its cheapest way to extend the solution.
      const Derivation derived = derive(graph_, weights, Combine::kSum, solution.choices);
      load(derived.choices);
      for (const ClassId id : derived.order) improve_class(id, compound);
      const bool improved = price_ < solution.price;
      solution = trim(graph_, choices_);
      if (!improved && compound) break;
      compound = compound || !improved || pass >= 2;
    }
    return solution;
  }

 private:
  struct Checkpoint {
    std::size_t writes;
    Price price;
  };

  void load(const Choices& choices) {
    choices_ = choices;
    references_.assign(graph_.class_count(), 0);
    price_ = {};
    acquire(graph_.roots, graph_.class_count());
  }

  void improve_class(ClassId id, bool compound) {
    for (const NodeId node : graph_.members[id]) {
      if (references_[id] == 0 || steps_left_ <= 0) return;
      if (node == choices_[id]) continue;
      if (!closes_cycle(graph_.nodes[node])) {
        try_move({node}, compound);
      } else if (compound) {
        try_around_cycle(node);
      }
    }
  }

  // A merged operator's class stands ready as the Concat of its parts, so a part can become its
  // Slice only together with a switch of that class.
  void try_around_cycle(NodeId node) {
    for (const ClassId child : graph_.nodes[node].children) {
      if (references_[child] > 0) continue;
      for (const NodeId other : graph_.members[child]) {
        if (steps_left_ <= 0) return;
        if (other != choices_[child] && try_move({other, node}, true)) return;
      }
    }
  }

  // Makes the switches, the last of them in a class in use, and keeps them if the price falls.
  bool try_move(std::initializer_list<NodeId> nodes, bool compound) {
    const ClassId id = graph_.nodes[*std::rbegin(nodes)].owner;
    journal_.clear();
    activated_.assign(1, id);
    const Checkpoint before = checkpoint();
    const bool valid = std::ranges::all_of(nodes, [&](NodeId node) { return switch_to(node); });
    if (valid && compound && price_ >= before.price) follow(id);
    if (valid && price_ < before.price) return true;
    roll_back(before);
    return false;
  }

  // Offers the classes that a switch brought in to their other users.
  void follow(ClassId switched) {
    std::size_t tried = 0;
    for (std::size_t next = 0; next < activated_.size(); ++next) {
      for (const NodeId user : graph_.users[activated_[next]]) {
        if (++tried > kMaxFollowers) return;
        const ClassId owner = graph_.nodes[user].owner;
        if (owner == switched) continue;
        if (references_[owner] > 0) {
          switch_if_cheaper(user);
          continue;
        }
        // The consumer may be one class further up, as behind a Slice and a Reshape.
        const Checkpoint before = checkpoint();
        if (!switch_to(user)) continue;
        for (const NodeId above : graph_.users[owner]) {
          if (++tried > kMaxFollowers) break;
          if (graph_.nodes[above].owner != switched) switch_if_cheaper(above);
        }
        if (price_ >= before.price) roll_back(before);
      }
    }
  }

  void switch_if_cheaper(NodeId node) {
    const ClassId owner = graph_.nodes[node].owner;
    if (references_[owner] == 0 || choices_[owner] == node || steps_left_ <= 0) return;
    const Checkpoint before = checkpoint();
    const std::size_t activated = activated_.size();
    if (switch_to(node) && price_ < before.price) return;
    roll_back(before);
    activated_.resize(activated);
  }

  // On failure the caller rolls back.
  bool switch_to(NodeId id) {
    const PricedNode& node = graph_.nodes[id];
    if (closes_cycle(node)) return false;
    const PricedNode& old = graph_.nodes[choices_[node.owner]];
    write(choices_[node.owner], id);
    if (references_[node.owner] == 0) return true;
    if (!acquire(node.children, kMaxNewClasses + 2 * node.children.size())) return false;
    release(old.children);
    price_ += node.price - old.price;
    return true;
  }

  bool closes_cycle(const PricedNode& node) {
    ++stamp_;
    pending_ = node.children;
    steps_left_ -= std::ssize(pending_) / 8;
    while (!pending_.empty()) {
      const ClassId id = pop();
      if (id == node.owner) return true;
      if (component_[id] != component_[node.owner]) continue;
      if (std::exchange(seen_[id], stamp_) != stamp_) push_children(id);
    }
    return false;
  }

  bool acquire(const std::vector<ClassId>& classes, std::size_t most_new) {
    pending_ = classes;
    while (!pending_.empty()) {
      const ClassId id = pop();
      write(references_[id], references_[id] + 1);
      if (references_[id] > 1) continue;
      if (most_new-- == 0) return false;
      activated_.push_back(id);
      price_ += push_children(id).price;
    }
    return true;
  }

  void release(const std::vector<ClassId>& classes) {
    pending_ = classes;
    while (!pending_.empty()) {
      const ClassId id = pop();
      write(references_[id], references_[id] - 1);
      if (references_[id] == 0) price_ = price_ - push_children(id).price;
    }
  }

  ClassId pop() {
    --steps_left_;
    const ClassId id = pending_.back();
    pending_.pop_back();
    return id;
  }

  const PricedNode& push_children(ClassId id) {
    const PricedNode& node = graph_.nodes[choices_[id]];
    for (const ClassId child : node.children) pending_.push_back(child);
    return node;
  }

  void write(std::uint32_t& place, std::uint32_t value) {
    journal_.emplace_back(&place, std::exchange(place, value));
  }

  [[nodiscard]] Checkpoint checkpoint() const { return {journal_.size(), price_}; }

  void roll_back(const Checkpoint& to) {
    for (; journal_.size() > to.writes; journal_.pop_back()) {
      *journal_.back().first = journal_.back().second;
    }
    price_ = to.price;
  }

  const PricedGraph& graph_;
  const Limits& limits_;
  std::vector<std::uint32_t> component_;
  Choices choices_;  // acyclic over all classes, in use or not
  std::vector<std::uint32_t> references_;
  Price price_;
  std::vector<std::pair<std::uint32_t*, std::uint32_t>> journal_;
  std::vector<ClassId> activated_;
  std::vector<ClassId> pending_;
  std::vector<std::uint64_t> seen_;
  std::uint64_t stamp_ = 0;
  std::int64_t steps_left_;
};

// Each root costs at least its cheapest node, and the rest at least the dearest path to a root.
std::int64_t path_bound(const PricedGraph& graph) {
  std::vector<double> rest(graph.nodes.size());
  for (NodeId id = 0; id < rest.size(); ++id) {
    rest[id] = static_cast<double>(graph.nodes[id].price.ticks);
  }
  double roots = 0;
  for (const ClassId root : graph.roots) {
    double cheapest = kUnusable;
    for (const NodeId member : graph.members[root]) cheapest = std::min(cheapest, rest[member]);
    for (const NodeId member : graph.members[root]) rest[member] -= cheapest;
    roots += cheapest;
  }
  const Derivation paths = derive(graph, rest, Combine::kMax);
  double dearest = 0;
  for (const ClassId root : graph.roots) dearest = std::max(dearest, paths.values[root]);
  return static_cast<std::int64_t>(roots + dearest);
}

}  // namespace

Solution improve(const PricedGraph& graph, Solution solution, const Limits& limits) {
  return LocalSearch(graph, limits).run(std::move(solution));
}

void try_weights(const PricedGraph& graph, std::span<const double> weights, Combine combine,
                 const Limits& limits, Progress& progress) {
  const Solution found =
      improve(graph, trim(graph, derive(graph, weights, combine).choices), limits);
  progress.offer(crossover(graph, progress.best.choices, found.choices));
}

Progress solve_greedily(const PricedGraph& graph, const Limits& limits) {
  std::vector<double> weights = graph.weights();
  const Solution by_tree = trim(graph, derive(graph, weights, Combine::kSum).choices);
  Progress progress{.best = improve(graph, by_tree, limits)};
  progress.raise_bound(path_bound(graph));
  // Tree costs mean little after many residual connections; paths still do.
  try_weights(graph, weights, Combine::kMax, limits, progress);
  if (std::ranges::any_of(graph.nodes, &PricedNode::in_start)) {
    for (NodeId id = 0; id < weights.size(); ++id) {
      weights[id] = graph.nodes[id].in_start ? 0 : 1 + weights[id];
    }
    try_weights(graph, weights, Combine::kMax, limits, progress);
  }
  return progress;
}

}  // namespace onnxsat::extract
