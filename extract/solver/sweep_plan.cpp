#include "extract/solver/sweep_plan.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

namespace onnxsat::extract {
namespace {

constexpr std::size_t kWideNode = 32;
constexpr std::uint32_t kUsualWidth = 1;
constexpr double kClearWin = 1.5;
constexpr std::uint32_t kHeavyWidth = 4;
// Looking ahead pays only where many classes are live, and these keep its time linear.
constexpr std::uint32_t kManyLive = 16;
constexpr std::array<std::size_t, 4> kLookAheads = {1, 24, 8, 64};
constexpr std::int64_t kStepsPerTrial = 1000;
constexpr std::int64_t kStepsOfAllTrials = 1'000'000;

// Parents first, and a side branch to its end before the trunk, which keeps few classes awaited.
std::vector<std::uint32_t> sweep_order(const Adjacency& edges, const Components& components) {
  const std::size_t count = components.vertices.size();
  Adjacency below(count);
  std::vector<std::uint32_t> parents(count);
  std::vector<std::uint32_t> height(count);
  for (std::uint32_t component = 0; component < count; ++component) {
    for (const ClassId id : components.vertices[component]) {
      for (const ClassId child : edges[id]) {
        const std::uint32_t target = components.of[child];
        if (target == component) continue;
        below[component].push_back(target);
        ++parents[target];
        height[component] = std::max(height[component], height[target] + 1);
      }
    }
  }
  std::vector<std::uint32_t> ready;
  for (std::size_t id = edges.size(); id-- > 0;) {
    const std::uint32_t component = components.of[id];
    if (parents[component] == 0 && components.vertices[component][0] == id) {
      ready.push_back(component);
    }
  }
  std::vector<std::uint32_t> order;
  while (!ready.empty()) {
    const std::uint32_t component = order.emplace_back(ready.back());
    ready.pop_back();
    std::ranges::sort(below[component], std::greater{},
                      [&](std::uint32_t target) { return std::pair(height[target], target); });
    for (const std::uint32_t target : below[component]) {
      if (--parents[target] == 0) ready.push_back(target);
    }
  }
  return order;
}

// Reorders the components so that each waits until a leaf below it is due, unless it leaves no more
// live than it found. Parallel branches then open one after the other. Of the next `look_ahead`
// leaves in the given order, the one that leaves the least width live is due first.
class LazyOrder {
 public:
  LazyOrder(const Adjacency& edges, const Components& components,
            const std::vector<std::uint32_t>& order, const std::vector<std::uint32_t>& widths,
            std::size_t look_ahead)
      : widths_(order.size()),
        below_(order.size()),
        above_(order.size()),
        parents_done_(order.size()),
        done_(order.size()) {
    for (const std::uint32_t component : order) {
      for (const ClassId id : components.vertices[component]) {
        widths_[component] = widths[id];
        for (const ClassId child : edges[id]) link(component, components.of[child]);
      }
    }
    std::vector<std::uint32_t> leaves;
    for (std::size_t next = 0; order_.size() < order.size();) {
      for (; next < order.size() && leaves.size() < look_ahead; ++next) {
        if (below_[order[next]].empty() && !done_[order[next]]) leaves.push_back(order[next]);
      }
      pull(best_of(leaves), std::numeric_limits<std::int64_t>::max());
      std::erase_if(leaves, [&](std::uint32_t leaf) { return done_[leaf]; });
    }
  }

  std::vector<std::uint32_t> take() { return std::move(order_); }

 private:
  void link(std::uint32_t parent, std::uint32_t child) {
    if (parent == child || (!above_[child].empty() && above_[child].back() == parent)) return;
    above_[child].push_back(parent);
    below_[parent].push_back(child);
  }

  std::uint32_t best_of(const std::vector<std::uint32_t>& leaves) {
    std::uint32_t best = leaves[0];
    if (leaves.size() == 1 || steps_ > kStepsOfAllTrials) return best;
    std::int64_t fewest = std::numeric_limits<std::int64_t>::max();
    const std::size_t size = order_.size();
    const std::int64_t live = live_;
    for (const std::uint32_t leaf : leaves) {
      if (pull(leaf, steps_ + kStepsPerTrial) && live_ < fewest) {
        fewest = live_;
        best = leaf;
      }
      for (; order_.size() > size; order_.pop_back()) {
        done_[order_.back()] = false;
        for (const std::uint32_t child : below_[order_.back()]) --parents_done_[child];
      }
      live_ = live;
    }
    return best;
  }

  // Places the target after all that is above it, unless the steps run out first.
  bool pull(std::uint32_t target, std::int64_t last_step) {
    std::vector<std::pair<std::uint32_t, std::size_t>> path = {{target, 0}};
    while (!path.empty() && ++steps_ < last_step) {
      const std::uint32_t component = path.back().first;
      const std::size_t next = path.back().second++;
      if (!done_[component] && next < above_[component].size()) {
        path.emplace_back(above_[component][next], 0);
        continue;
      }
      if (!done_[component]) place(component);
      path.pop_back();
    }
    return path.empty();
  }

  void place(std::uint32_t first) {
    const auto is_new = [&](std::uint32_t child) { return parents_done_[child] == 0; };
    std::vector<std::uint32_t> ready = {first};
    while (!ready.empty()) {
      const std::uint32_t component = ready.back();
      ready.pop_back();
      steps_ += 1 + std::ssize(below_[component]);
      const std::int64_t growth =
          std::ranges::count_if(below_[component], is_new) - (is_new(component) ? 0 : 1);
      if (component != first && growth > 0) continue;
      if (!is_new(component)) live_ -= widths_[component];
      for (const std::uint32_t child : below_[component])
        live_ += is_new(child) ? widths_[child] : 0;
      done_[component] = true;
      order_.push_back(component);
      for (const std::uint32_t child : below_[component]) {
        if (++parents_done_[child] == above_[child].size()) ready.push_back(child);
      }
    }
  }

  std::vector<std::uint32_t> widths_;
  Adjacency below_;
  Adjacency above_;
  std::vector<std::uint32_t> parents_done_;
  std::vector<bool> done_;
  std::int64_t live_ = 0;
  std::int64_t steps_ = 0;
  std::vector<std::uint32_t> order_;
};

// By turn: the total width of the classes that are live after it.
std::vector<std::uint32_t> count_live(const Adjacency& edges, const Components& components,
                                      const std::vector<std::uint32_t>& order,
                                      const std::vector<std::uint32_t>& widths) {
  std::vector<std::uint32_t> counts;
  std::vector<bool> met(edges.size());
  std::uint32_t live = 0;
  const auto meet = [&](ClassId id) {
    if (!met[id]) live += widths[id];
    met[id] = true;
  };
  for (const std::uint32_t component : order) {
    for (const ClassId id : components.vertices[component]) {
      meet(id);
      std::ranges::for_each(edges[id], meet);
    }
    for (const ClassId id : components.vertices[component]) live -= widths[id];
    counts.push_back(live);
  }
  return counts;
}

// By class: how much it widens a sweep while it is live. No state can stand in for another that
// differs in a dear or large leaf, so each of those doubles the states.
std::vector<std::uint32_t> class_widths(const PricedGraph& graph) {
  double ticks = 0;
  double bytes = 0;
  for (const PricedNode& node : graph.nodes) {
    ticks += static_cast<double>(node.price.ticks) / static_cast<double>(graph.nodes.size());
    bytes += static_cast<double>(node.price.bytes) / static_cast<double>(graph.nodes.size());
  }
  std::vector<std::uint32_t> widths(graph.class_count(), kUsualWidth);
  for (ClassId id = 0; id < widths.size(); ++id) {
    if (graph.members[id].size() != 1) continue;
    const PricedNode& node = graph.nodes[graph.members[id][0]];
    if (!node.children.empty()) continue;
    const bool is_heavy = static_cast<double>(node.price.ticks) > ticks ||
                          static_cast<double>(node.price.bytes) > bytes;
    widths[id] = is_heavy ? kHeavyWidth : kUsualWidth;
  }
  return widths;
}

std::vector<std::uint32_t> narrowest_order(const Adjacency& edges, const Components& components,
                                           const std::vector<std::uint32_t>& widths) {
  const auto width = [&](const std::vector<std::uint32_t>& order) {
    double sum = 0;
    for (const double live : count_live(edges, components, order, widths)) {
      sum += live * live * live * live;
    }
    return sum;
  };
  const std::vector<std::uint32_t> eager = sweep_order(edges, components);
  std::vector<std::uint32_t> best = eager;
  for (const std::size_t look_ahead : kLookAheads) {
    std::vector<std::uint32_t> lazy =
        LazyOrder(edges, components, eager, widths, look_ahead).take();
    // Looking ahead may scatter a graph for a small gain, so it must win clearly.
    if (width(lazy) * (look_ahead > 1 ? kClearWin : 1) < width(best)) best = std::move(lazy);
    const auto is_few = [](std::uint32_t live) { return live < kManyLive * kUsualWidth; };
    if (std::ranges::all_of(count_live(edges, components, best, widths), is_few)) break;
  }
  return best;
}

bool is_wide(const PricedNode& node) { return !node.removed && node.children.size() > kWideNode; }

// By class: its turn if there were no wide nodes, in which related children are neighbours.
std::vector<std::uint32_t> turns_without_wide_nodes(const PricedGraph& graph) {
  Adjacency edges(graph.class_count());
  for (const PricedNode& node : graph.nodes) {
    if (node.removed || is_wide(node)) continue;
    edges[node.owner].insert(edges[node.owner].end(), node.children.begin(), node.children.end());
  }
  const Components components = strong_components(edges);
  std::vector<std::uint32_t> turns(graph.class_count());
  std::uint32_t turn = 0;
  for (const std::uint32_t component : sweep_order(edges, components)) {
    for (const ClassId id : components.vertices[component]) turns[id] = turn++;
  }
  return turns;
}

// Gives a wide node its children one at a time, through a chain of free classes, so that they need
// not all be awaited at once. False edges make the chains of rival nodes advance side by side.
// Returns the edges between classes.
Adjacency chain_wide_nodes(PricedGraph& graph) {
  if (std::ranges::none_of(graph.nodes, is_wide)) return graph.class_edges();
  const std::vector<std::uint32_t> component = strong_components(graph.class_edges()).of;
  const std::vector<std::uint32_t> turns = turns_without_wide_nodes(graph);
  // The wide node's component, the child's turn and the link's class.
  std::vector<std::array<std::uint32_t, 3>> links;
  ClassId classes = graph.class_count();
  for (NodeId id = 0, count = graph.nodes.size(); id < count; ++id) {
    if (!is_wide(graph.nodes[id])) continue;
    const std::uint32_t home = component[graph.nodes[id].owner];
    std::vector<ClassId> children = std::exchange(graph.nodes[id].children, {});
    std::ranges::sort(children, {}, [&](ClassId child) { return turns[child]; });
    NodeId last = id;
    for (const ClassId child : children) {
      if (component[child] == home) {
        graph.nodes[id].children.push_back(child);
        continue;
      }
      graph.nodes[last].children.push_back(classes);
      links.push_back({home, turns[child], classes});
      last = graph.nodes.size();
      graph.nodes.push_back({.owner = classes++, .children = {child}});
    }
  }
  graph.index(classes);
  Adjacency edges = graph.class_edges();
  std::ranges::sort(links);
  for (std::size_t i = 1; i < links.size(); ++i) {
    if (links[i - 1][0] == links[i][0]) edges[links[i - 1][2]].push_back(links[i][2]);
  }
  return edges;
}

}  // namespace

SweepPlan plan_sweep(const PricedGraph& graph) {
  SweepPlan plan{.graph = graph};
  plan.edges = chain_wide_nodes(plan.graph);
  Components components = strong_components(plan.edges);
  plan.turn_of.resize(plan.edges.size());
  const std::vector<std::uint32_t> order =
      narrowest_order(plan.edges, components, class_widths(plan.graph));
  plan.live_after = count_live(plan.edges, components, order, std::vector(plan.edges.size(), 1U));
  for (const std::uint32_t component : order) {
    for (const ClassId id : components.vertices[component]) plan.turn_of[id] = plan.turns.size();
    plan.turns.push_back(std::move(components.vertices[component]));
  }
  return plan;
}

}  // namespace onnxsat::extract
