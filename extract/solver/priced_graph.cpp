#include "extract/solver/priced_graph.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <utility>

namespace onnxsat::extract {
namespace {

constexpr std::uint32_t kUnset = std::numeric_limits<std::uint32_t>::max();
// Tree costs double at each residual connection, and must stay finite.
constexpr double kLargestValue = 1e290;

// Tarjan's algorithm with an explicit stack.
class ComponentSearch {
 public:
  explicit ComponentSearch(const Adjacency& edges)
      : edges_(edges), number_(edges.size(), kUnset), low_(edges.size()) {
    result_.of.assign(edges.size(), kUnset);
  }

  void visit(std::uint32_t start) {
    if (number_[start] == kUnset) enter(start);
    while (!path_.empty()) {
      const std::uint32_t vertex = path_.back().first;
      const std::size_t next = path_.back().second++;
      if (next == edges_[vertex].size()) {
        leave(vertex);
      } else if (const std::uint32_t target = edges_[vertex][next]; number_[target] == kUnset) {
        enter(target);
      } else if (result_.of[target] == kUnset) {
        low_[vertex] = std::min(low_[vertex], number_[target]);
      }
    }
  }

  Components take() { return std::move(result_); }

 private:
  void enter(std::uint32_t vertex) {
    number_[vertex] = low_[vertex] = entered_++;
    open_.push_back(vertex);
    path_.emplace_back(vertex, 0);
  }

  void leave(std::uint32_t vertex) {
    path_.pop_back();
    if (!path_.empty()) low_[path_.back().first] = std::min(low_[path_.back().first], low_[vertex]);
    if (low_[vertex] != number_[vertex]) return;
    auto& component = result_.vertices.emplace_back();
    while (result_.of[vertex] == kUnset) {
      result_.of[open_.back()] = result_.vertices.size() - 1;
      component.push_back(open_.back());
      open_.pop_back();
    }
  }

  const Adjacency& edges_;
  std::vector<std::uint32_t> number_;
  std::vector<std::uint32_t> low_;
  std::vector<std::uint32_t> open_;
  std::vector<std::pair<std::uint32_t, std::size_t>> path_;
  std::uint32_t entered_ = 0;
  Components result_;
};

}  // namespace

double PricedNode::weight() const {
  const std::int64_t operators = price.ties / kTiesPerOperator;
  const std::int64_t changes = price.ties % kTiesPerOperator;
  return static_cast<double>(price.ticks) + 0.1 * static_cast<double>(operators) +
         0.01 * static_cast<double>(changes);
}

void PricedGraph::index(std::size_t classes) {
  for (Adjacency* lists : {&members, &users}) {
    lists->resize(classes);
    for (auto& list : *lists) list.clear();
  }
  for (NodeId id = 0; id < nodes.size(); ++id) {
    if (nodes[id].removed) continue;
    members[nodes[id].owner].push_back(id);
    for (const ClassId child : nodes[id].children) users[child].push_back(id);
  }
}

std::size_t PricedGraph::size() const {
  std::size_t total = 0;
  for (const PricedNode& node : nodes) total += node.removed ? 0 : 1 + node.children.size();
  return total;
}

std::vector<bool> PricedGraph::root_flags() const {
  std::vector<bool> flags(class_count());
  for (const ClassId root : roots) flags[root] = true;
  return flags;
}

std::vector<double> PricedGraph::weights() const {
  std::vector<double> result(nodes.size());
  std::ranges::transform(nodes, result.begin(), &PricedNode::weight);
  return result;
}

Adjacency PricedGraph::class_edges() const {
  Adjacency edges(class_count());
  for (const PricedNode& node : nodes) {
    if (node.removed) continue;
    edges[node.owner].insert(edges[node.owner].end(), node.children.begin(), node.children.end());
  }
  return edges;
}

Solution trim(const PricedGraph& graph, const Choices& choices) {
  Solution solution{.choices = Choices(graph.class_count(), kNoNode)};
  std::vector<ClassId> pending = graph.roots;
  while (!pending.empty()) {
    const ClassId id = pending.back();
    pending.pop_back();
    if (solution.choices[id] != kNoNode) continue;
    const PricedNode& node = graph.nodes.at(choices[id]);
    solution.choices[id] = choices[id];
    solution.price += node.price;
    pending.insert(pending.end(), node.children.begin(), node.children.end());
  }
  return solution;
}

void Progress::offer(Solution solution) {
  if (solution.price < best.price) best = std::move(solution);
}

void Progress::raise_bound(std::int64_t ticks) {
  bound = std::max(bound, std::min(ticks, best.price.ticks));
}

double Progress::gap() const {
  if (solved()) return 0;
  return static_cast<double>(best.price.ticks - bound) / static_cast<double>(best.price.ticks);
}

Components strong_components(const Adjacency& edges, std::span<const std::uint32_t> first) {
  ComponentSearch search(edges);
  for (const std::uint32_t vertex : first) search.visit(vertex);
  for (std::uint32_t vertex = 0; vertex < edges.size(); ++vertex) search.visit(vertex);
  return search.take();
}

DisjointSets::DisjointSets(std::size_t count) : parents_(count) {
  std::iota(parents_.begin(), parents_.end(), 0U);
}

std::uint32_t DisjointSets::find(std::uint32_t element) {
  while (parents_[element] != element) {
    parents_[element] = parents_[parents_[element]];
    element = parents_[element];
  }
  return element;
}

Derivation derive(const PricedGraph& graph, std::span<const double> weights, Combine combine,
                  const Choices& given) {
  Derivation result{.choices = Choices(graph.class_count(), kNoNode),
                    .values = std::vector<double>(graph.class_count(), kUnusable)};
  using Entry = std::pair<double, NodeId>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
  const auto make_ready = [&](NodeId id) {
    const PricedNode& node = graph.nodes[id];
    if (result.choices[node.owner] != kNoNode) return;
    if (!given.empty() && given[node.owner] != kNoNode) {
      if (given[node.owner] == id) ready.emplace(0, id);
      return;
    }
    double below = 0;
    for (const ClassId child : node.children) {
      const double value = result.values[child];
      below = combine == Combine::kSum ? below + value : std::max(below, value);
    }
    ready.emplace(std::min(below + weights[id], kLargestValue), id);
  };
  std::vector<std::uint32_t> missing(graph.nodes.size());
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    missing[id] = graph.nodes[id].children.size();
    if (missing[id] == 0 && !graph.nodes[id].removed) make_ready(id);
  }
  while (!ready.empty()) {
    const auto [value, id] = ready.top();
    ready.pop();
    const ClassId owner = graph.nodes[id].owner;
    if (result.choices[owner] != kNoNode) continue;
    result.choices[owner] = id;
    result.values[owner] = value;
    result.order.push_back(owner);
    for (const NodeId user : graph.users[owner]) {
      if (--missing[user] == 0) make_ready(user);
    }
  }
  return result;
}

}  // namespace onnxsat::extract
