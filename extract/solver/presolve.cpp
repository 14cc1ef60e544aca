// Shrinks a problem without losing its optimum, then cuts it into independent regions.
//
// Most of a saturated e-graph is no real choice. A round, in time linear in the graph:
//   1. drops nodes that cannot be computed or that the roots cannot reach;
//   2. finds each class's prerequisites: classes below it in every selection;
//   3. drops nodes that have their own class as a prerequisite, and dominated nodes;
//   4. makes the prerequisites of roots into roots. A root is paid for whoever uses it, so an edge
//      to it matters only if it could close a cycle; the other edges go;
//   5. merges classes with one node that have the same users, and folds such a class into its
//      only user. Together these collapse a fan that parts and rejoins.
// Each step makes work for the others, so rounds repeat while the graph shrinks. Then the modules
// (modules.cpp) are decided, and the rounds start again.

#include "extract/solver/presolve.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <numeric>
#include <utility>

#include "extract/solver/modules.h"

namespace onnxsat::extract {
namespace {

constexpr int kMaxRounds = 12;
// These three keep a round linear. Exceeding one loses reductions, never the optimum.
constexpr std::size_t kMaxPrerequisites = 24;
constexpr int kMaxPassesOverCycle = 24;
constexpr std::size_t kMaxDominators = 48;

void sort_unique(std::vector<ClassId>& classes) {
  std::ranges::sort(classes);
  classes.erase(std::ranges::unique(classes).begin(), classes.end());
}

// The greatest fixed point of: below(class) = intersection over its nodes of the union over
// their children of child and below(child). Only the nearest few of each class are kept.
class Prerequisites {
 public:
  Prerequisites(const PricedGraph& graph, const Components& components, const Derivation& derived)
      : graph_(graph),
        rank_(graph.class_count()),
        below_(graph.class_count()),
        known_(graph.class_count()),
        stale_(graph.class_count(), true),
        seen_(graph.class_count()) {
    Adjacency ordered(components.vertices.size());
    for (const ClassId id : derived.order) {
      if (!graph.members[id].empty()) ordered[components.of[id]].push_back(id);
    }
    std::uint32_t next = 0;
    for (const auto& component : ordered) {
      for (const ClassId id : component) rank_[id] = next++;
      solve(component);
    }
  }

  [[nodiscard]] const std::vector<ClassId>& of(ClassId id) const { return below_[id]; }

  // The classes that are below the node in every selection. They answer to is_marked().
  const std::vector<ClassId>& mark_below(const PricedNode& node) {
    ++stamp_;
    marked_.clear();
    const auto mark = [&](ClassId id) {
      if (std::exchange(seen_[id], stamp_) != stamp_) marked_.push_back(id);
    };
    for (const ClassId child : node.children) {
      mark(child);
      std::ranges::for_each(below_[child], mark);
    }
    return marked_;
  }

  [[nodiscard]] bool is_marked(ClassId id) const { return seen_[id] == stamp_; }

 private:
  void solve(const std::vector<ClassId>& component) {
    for (int pass = 0; pass < kMaxPassesOverCycle; ++pass) {
      bool changed = false;
      for (const ClassId id : component) {
        if (!stale_[id]) continue;
        stale_[id] = false;
        if (!update(id)) continue;
        changed = true;
        for (const NodeId user : graph_.users[id]) stale_[graph_.nodes[user].owner] = true;
      }
      if (!changed) return;
    }
    // Short of the fixed point, the sets may hold too much.
    for (const ClassId id : component) below_[id].clear();
  }

  bool update(ClassId id) {
    const bool was_known = known_[id];
    const std::size_t old_size = below_[id].size();
    bool any = was_known;
    std::vector<ClassId>& common = below_[id];
    for (const NodeId member : graph_.members[id]) {
      const PricedNode& node = graph_.nodes[member];
      if (!std::ranges::all_of(node.children, [&](ClassId child) { return known_[child]; })) {
        continue;
      }
      const std::vector<ClassId>& below_node = mark_below(node);
      if (!std::exchange(any, true)) common = below_node;
      std::erase_if(common, [&](ClassId other) { return !is_marked(other); });
    }
    known_[id] = any;
    if (common.size() > kMaxPrerequisites) {
      std::ranges::nth_element(common, common.begin() + kMaxPrerequisites, std::greater{},
                               [&](ClassId other) { return rank_[other]; });
      common.resize(kMaxPrerequisites);
    }
    return any != was_known || common.size() != old_size;
  }

  const PricedGraph& graph_;
  std::vector<std::uint32_t> rank_;
  Adjacency below_;
  std::vector<bool> known_;
  std::vector<bool> stale_;
  std::vector<std::uint64_t> seen_;
  std::uint64_t stamp_ = 0;
  std::vector<ClassId> marked_;
};

class Presolver {
 public:
  explicit Presolver(PricedGraph graph)
      : graph_(std::move(graph)), is_root_(graph_.root_flags()), order_(graph_.class_count()) {
    // Regions number their classes parents first, in the order of the uncut graph.
    const Components components = strong_components(graph_.class_edges(), graph_.roots);
    std::iota(order_.begin(), order_.end(), 0U);
    std::ranges::stable_sort(order_, std::greater{}, [&](ClassId id) { return components.of[id]; });
  }

  Presolved run(Split split) {
    shrink();
    const std::size_t size = graph_.size();
    decide_modules(graph_, order_);
    reindex();
    if (graph_.size() < size) shrink();
    cut_into_regions(split);
    return std::move(result_);
  }

 private:
  void shrink() {
    std::size_t size = graph_.size();
    Derivation derived = drop_useless_nodes();
    for (int round = 0; round < kMaxRounds && size > 0; ++round) {
      reduce(derived);
      derived = drop_useless_nodes();
      const std::size_t before = std::exchange(size, graph_.size());
      if (before - size <= before / 100) break;
    }
  }

  void reindex() { graph_.index(graph_.class_count()); }

  void reduce(const Derivation& derived) {
    const Components components = strong_components(graph_.class_edges());
    Prerequisites prerequisites(graph_, components, derived);
    for (ClassId id = 0; id < graph_.class_count(); ++id) drop_dominated_nodes(id, prerequisites);
    reindex();
    add_forced_roots(prerequisites);
    drop_edges_to_roots();
    merge_twins();
    fold_private_classes();
    settle_lone_roots();
  }

  Derivation drop_useless_nodes() {
    Derivation derived = derive(graph_, std::vector<double>(graph_.nodes.size(), 1), Combine::kMax);
    std::vector<bool> useful(graph_.nodes.size());
    std::vector<bool> reached = is_root_;
    std::vector<ClassId> pending = graph_.roots;
    while (!pending.empty()) {
      const ClassId id = pending.back();
      pending.pop_back();
      const auto is_usable = [&](ClassId child) {
        return child != id && derived.choices[child] != kNoNode;
      };
      for (const NodeId member : graph_.members[id]) {
        if (!std::ranges::all_of(graph_.nodes[member].children, is_usable)) continue;
        useful[member] = true;
        for (const ClassId child : graph_.nodes[member].children) {
          if (!reached[child]) pending.push_back(child);
          reached[child] = true;
        }
      }
    }
    for (NodeId id = 0; id < graph_.nodes.size(); ++id) graph_.nodes[id].removed = !useful[id];
    reindex();
    return derived;
  }

  // A node is dominated by one that is no dearer and needs only classes that are below it anyway.
  void drop_dominated_nodes(ClassId id, Prerequisites& prerequisites) {
    if (graph_.members[id].size() < 2) return;
    std::vector<NodeId> members = graph_.members[id];
    std::ranges::sort(members, {}, [&](NodeId member) {
      return std::tuple(graph_.nodes[member].price, graph_.nodes[member].children.size(), member);
    });
    const auto is_below = [&](ClassId other) { return prerequisites.is_marked(other); };
    std::vector<PricedNode*> kept;
    for (const NodeId member : members) {
      PricedNode& node = graph_.nodes[member];
      prerequisites.mark_below(node);
      const auto better = std::ranges::find_if(kept, [&](const PricedNode* other) {
        return other->price.bytes <= node.price.bytes &&
               std::ranges::all_of(other->children, is_below);
      });
      node.removed = is_below(id) || better != kept.end();
      if (better != kept.end()) (*better)->in_start |= node.in_start;
      if (!node.removed && kept.size() < kMaxDominators) kept.push_back(&node);
    }
  }

  void add_root(ClassId id) {
    if (!is_root_[id]) graph_.roots.push_back(id);
    is_root_[id] = true;
  }

  void add_forced_roots(const Prerequisites& prerequisites) {
    std::vector<std::uint32_t> uses(graph_.class_count());
    for (std::size_t next = 0; next < graph_.roots.size(); ++next) {
      const ClassId root = graph_.roots[next];
      for (const ClassId id : prerequisites.of(root)) add_root(id);
      // A wide node has more children than the prerequisites hold.
      const auto& members = graph_.members[root];
      for (const NodeId member : members) {
        for (const ClassId child : graph_.nodes[member].children) {
          if (++uses[child] == members.size()) add_root(child);
        }
      }
      for (const NodeId member : members) {
        for (const ClassId child : graph_.nodes[member].children) uses[child] = 0;
      }
    }
    // A class that is free might as well be in every selection.
    for (const PricedNode& node : graph_.nodes) {
      if (!node.removed && node.children.empty() && node.price == Price{}) add_root(node.owner);
    }
  }

  void drop_edges_to_roots() {
    const Components components = strong_components(graph_.class_edges());
    for (PricedNode& node : graph_.nodes) {
      std::erase_if(node.children, [&](ClassId child) {
        return is_root_[child] && components.of[child] != components.of[node.owner];
      });
    }
    reindex();
  }

  // Classes without a choice that have the same users are needed together or not at all.
  void merge_twins() {
    std::map<std::vector<NodeId>, ClassId> first_with_users;
    std::vector<bool> merged(graph_.class_count());
    std::vector<std::pair<NodeId, NodeId>> twins;
    for (ClassId id = 0; id < merged.size(); ++id) {
      if (is_root_[id] || graph_.members[id].size() != 1 || graph_.users[id].size() < 2) continue;
      const auto [entry, is_new] = first_with_users.try_emplace(graph_.users[id], id);
      if (is_new) continue;
      merged[id] = true;
      twins.emplace_back(graph_.members[entry->second][0], graph_.members[id][0]);
    }
    if (twins.empty()) return;
    for (const auto& [kept, twin] : twins) {
      graph_.nodes[kept].price += graph_.nodes[twin].price;
      graph_.nodes[kept].children.append_range(graph_.nodes[twin].children);
      settle(graph_.nodes[twin].owner);
    }
    for (PricedNode& node : graph_.nodes) {
      if (node.removed) continue;
      std::erase_if(node.children, [&](ClassId child) { return merged[child]; });
      sort_unique(node.children);
    }
    reindex();
  }

  // Whether the class has one node, which at most one chosen node can use.
  [[nodiscard]] bool is_private(ClassId id) const {
    const auto& users = graph_.users[id];
    if (is_root_[id] || graph_.members[id].size() != 1 || users.empty()) return false;
    if (users.size() == 1) return true;
    // Only a leaf is copied into several users, so that the graph cannot grow.
    return graph_.nodes[graph_.members[id][0]].children.empty() &&
           std::ranges::all_of(users, [&](NodeId user) {
             return graph_.nodes[user].owner == graph_.nodes[users[0]].owner;
           });
  }

  void fold_private_classes() {
    std::vector<bool> folded(graph_.class_count());
    for (ClassId id = 0; id < folded.size(); ++id) folded[id] = is_private(id);
    for (PricedNode& node : graph_.nodes) {
      if (node.removed || folded[node.owner]) continue;
      if (std::ranges::none_of(node.children, [&](ClassId id) { return folded[id]; })) continue;
      std::vector<ClassId> pending = std::exchange(node.children, {});
      while (!pending.empty()) {
        const ClassId id = pending.back();
        pending.pop_back();
        if (!folded[id]) {
          node.children.push_back(id);
          continue;
        }
        const PricedNode& inner = graph_.nodes[graph_.members[id][0]];
        node.price += inner.price;
        pending.insert(pending.end(), inner.children.begin(), inner.children.end());
      }
      sort_unique(node.children);
    }
    for (ClassId id = 0; id < folded.size(); ++id) {
      if (folded[id]) settle(id);
    }
    reindex();
  }

  void settle(ClassId id) {
    result_.settled.push_back(graph_.members[id][0]);
    graph_.nodes[graph_.members[id][0]].removed = true;
  }

  void settle_lone_roots() {
    std::erase_if(graph_.roots, [&](ClassId root) {
      const PricedNode& node = graph_.nodes[graph_.members[root][0]];
      if (graph_.members[root].size() > 1 || !node.children.empty()) return false;
      if (!graph_.users[root].empty()) return false;
      result_.settled_price += node.price;
      settle(root);
      return true;
    });
    reindex();
  }

  void cut_into_regions(Split split) {
    DisjointSets linked(graph_.class_count());
    for (const PricedNode& node : graph_.nodes) {
      if (node.removed) continue;
      for (const ClassId child : node.children) linked.join(child, node.owner);
      if (split == Split::kOneRegion) linked.join(node.owner, graph_.roots[0]);
    }
    std::vector<std::uint32_t> region_of(graph_.class_count(), kNoNode);
    std::vector<ClassId> local(graph_.class_count());
    Adjacency classes;
    for (const ClassId id : order_) {
      if (graph_.members[id].empty()) continue;
      std::uint32_t& region = region_of[linked.find(id)];
      if (region == kNoNode) {
        region = classes.size();
        classes.emplace_back();
      }
      local[id] = classes[region].size();
      classes[region].push_back(id);
    }
    for (const auto& region : classes) result_.regions.push_back(make_region(region, local));
  }

  Region make_region(const std::vector<ClassId>& classes, const std::vector<ClassId>& local) {
    Region region;
    for (const ClassId id : classes) {
      if (is_root_[id]) region.graph.roots.push_back(local[id]);
      for (const NodeId member : graph_.members[id]) {
        PricedNode& node = region.graph.nodes.emplace_back(std::move(graph_.nodes[member]));
        node.owner = local[id];
        for (ClassId& child : node.children) child = local[child];
        std::ranges::sort(node.children);
        region.sources.push_back(member);
      }
    }
    region.graph.index(classes.size());
    return region;
  }

  PricedGraph graph_;
  std::vector<bool> is_root_;
  std::vector<ClassId> order_;
  Presolved result_;
};

}  // namespace

Presolved presolve(PricedGraph graph, Split split) {
  return Presolver(std::move(graph)).run(split);
}

}  // namespace onnxsat::extract
