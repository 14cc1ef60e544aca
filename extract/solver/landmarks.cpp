// Lower bounds by the LM-cut method from planning; extraction is planning without deletions.
//
// Take any set of classes that holds a root. The lowest of them that a solution uses has a node
// with no child in the set. So those nodes form a landmark: every solution pays for one. Charge the
// cheapest one's cost to the bound, take it off them all, and repeat. The set is grown from the
// root with the dearest path below it, along that path, through the nodes that have become free.

#include "extract/solver/landmarks.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

namespace onnxsat::extract {
namespace {

constexpr double kSteps = 4e7;
constexpr std::size_t kStoredPerEdge = 8;
constexpr std::size_t kLeastStored = 20000;

class LandmarkSearch {
 public:
  LandmarkSearch(const PricedGraph& graph, std::vector<std::int64_t> costs)
      : graph_(graph), dearest_child_(graph.nodes.size()), seen_(graph.class_count()) {
    const std::vector<double> weights(costs.begin(), costs.end());
    for (const double value : derive(graph, weights, Combine::kMax).values) {
      depth_.push_back(static_cast<std::int64_t>(value));
    }
    result_.rest = std::move(costs);
    for (NodeId id = 0; id < graph.nodes.size(); ++id) relax(id);
  }

  Landmarks run(const Limits& limits) {
    const std::int64_t most_steps = limits.scaled(limits.timed() ? 20 * kSteps : kSteps);
    std::size_t room = kLeastStored + kStoredPerEdge * graph_.size();
    while (steps_ < most_steps && !limits.expired()) {
      const ClassId root =
          std::ranges::max(graph_.roots, {}, [&](ClassId id) { return depth_[id]; });
      steps_ += std::ssize(graph_.roots) / 4;
      if (depth_[root] == 0) break;
      std::vector<NodeId> landmark = landmark_below(root);
      charge(landmark);
      if (landmark.size() > room) continue;
      room -= landmark.size();
      result_.sets.push_back(std::move(landmark));
    }
    return std::move(result_);
  }

 private:
  std::vector<NodeId> landmark_below(ClassId root) {
    seen_[root] = ++stamp_;
    std::vector<ClassId> zone = {root};
    std::vector<NodeId> landmark;
    for (std::size_t next = 0; next < zone.size(); ++next) {
      for (const NodeId member : graph_.members[zone[next]]) {
        ++steps_;
        if (result_.rest[member] > 0) {
          landmark.push_back(member);
          continue;
        }
        // The zone is as deep as the root, so this free node cannot be a leaf.
        const ClassId child = dearest_child_[member];
        if (std::exchange(seen_[child], stamp_) != stamp_) zone.push_back(child);
      }
    }
    std::erase_if(landmark, [&](NodeId id) {
      steps_ += std::ssize(graph_.nodes[id].children);
      return std::ranges::any_of(graph_.nodes[id].children,
                                 [&](ClassId child) { return seen_[child] == stamp_; });
    });
    return landmark;
  }

  void charge(const std::vector<NodeId>& landmark) {
    std::int64_t cheapest = result_.rest[landmark.at(0)];
    for (const NodeId id : landmark) cheapest = std::min(cheapest, result_.rest[id]);
    result_.bound += cheapest;
    for (const NodeId id : landmark) {
      result_.rest[id] -= cheapest;
      relax(id);
    }
    while (!lowered_.empty()) {
      const auto [depth, id] = lowered_.top();
      lowered_.pop();
      if (depth != depth_[id]) continue;
      steps_ += 4 + std::ssize(graph_.users[id]);
      for (const NodeId user : graph_.users[id]) {
        if (dearest_child_[user] == id) relax(user);
      }
    }
  }

  void relax(NodeId id) {
    const PricedNode& node = graph_.nodes[id];
    std::int64_t below = 0;
    for (const ClassId child : node.children) {
      if (depth_[child] < below) continue;
      below = depth_[child];
      dearest_child_[id] = child;
    }
    steps_ += std::ssize(node.children);
    if (below + result_.rest[id] >= depth_[node.owner]) return;
    depth_[node.owner] = below + result_.rest[id];
    lowered_.emplace(depth_[node.owner], node.owner);
  }

  using Entry = std::pair<std::int64_t, ClassId>;

  const PricedGraph& graph_;
  std::vector<std::int64_t> depth_;  // by class: its dearest path, at the costs that are left
  std::vector<ClassId> dearest_child_;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> lowered_;
  std::vector<std::uint32_t> seen_;
  std::uint32_t stamp_ = 0;
  std::int64_t steps_ = 0;
  Landmarks result_;
};

}  // namespace

Landmarks find_landmarks(const PricedGraph& graph, std::vector<std::int64_t> costs,
                         const Limits& limits) {
  return LandmarkSearch(graph, std::move(costs)).run(limits);
}

}  // namespace onnxsat::extract
