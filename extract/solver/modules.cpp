// A module is a node, its top, with all the classes that can be reached through it alone. Their
// other children are its exits. If every way to compute the top needs every exit, no choice inside
// matters to the outside, so the cheapest is right whatever else is chosen. The inside of a long
// respelling is such a part: many small choices of fusion, which would multiply a sweep's states.

#include "extract/solver/modules.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "extract/solver/sweep.h"

namespace onnxsat::extract {
namespace {

// A part that goes on beyond this is most likely the whole network below its top.
constexpr std::size_t kMostClasses = 128;
constexpr std::size_t kMostExits = 64;

class Modules {
 public:
  explicit Modules(PricedGraph& graph)
      : graph_(graph),
        is_root_(graph.root_flags()),
        decided_(graph.class_count()),
        users_met_(graph.class_count()),
        local_(graph.class_count()) {}

  void try_top(NodeId top) {
    if (decided_[graph_.nodes[top].owner]) return;
    top_ = top;
    if (grow() && has_choices() && needs_every_exit()) decide();
    for (const ClassId id : met_) users_met_[id] = 0;
  }

 private:
  [[nodiscard]] std::span<const NodeId> members(ClassId id) const {
    return id == inside_[0] ? std::span(&top_, 1) : std::span(graph_.members[id]);
  }

  // Lists the inside, parents first and from the top's class on, and the exits.
  bool grow() {
    inside_ = {graph_.nodes[top_].owner};
    met_.clear();
    for (std::size_t next = 0; next < inside_.size(); ++next) {
      for (const NodeId member : members(inside_[next])) {
        for (const ClassId child : graph_.nodes[member].children) {
          if (child == inside_[0] || met_.size() == kMostClasses) return false;
          if (users_met_[child]++ == 0) met_.push_back(child);
          if (is_inside(child)) inside_.push_back(child);
        }
      }
    }
    exits_ = met_;
    std::erase_if(exits_, [&](ClassId id) { return is_inside(id); });
    ClassId count = 0;
    for (const ClassId id : inside_) local_[id] = count++;
    for (const ClassId id : exits_) local_[id] = count++;
    return exits_.size() <= kMostExits;
  }

  [[nodiscard]] bool is_inside(ClassId id) const {
    return !is_root_[id] && users_met_[id] == graph_.users[id].size();
  }

  // Dominance settles a single choice more cheaply.
  [[nodiscard]] bool has_choices() const {
    return std::ranges::count_if(inside_, [&](ClassId id) { return members(id).size() > 1; }) > 1;
  }

  [[nodiscard]] bool needs_every_exit() const {
    std::vector<std::uint64_t> needed(inside_.size(), ~std::uint64_t{0});
    for (std::size_t exit = 0; exit < exits_.size(); ++exit)
      needed.push_back(std::uint64_t{1} << exit);
    for (std::size_t index = inside_.size(); index-- > 0;) {
      for (const NodeId member : members(inside_[index])) {
        std::uint64_t by_node = 0;
        for (const ClassId child : graph_.nodes[member].children) by_node |= needed[local_[child]];
        needed[index] &= by_node;
      }
    }
    return std::cmp_equal(std::popcount(needed[0]), exits_.size());
  }

  // The module with its exits left out. Its nodes are those of `sources`.
  [[nodiscard]] PricedGraph cut_out(const std::vector<NodeId>& sources) const {
    PricedGraph part;
    for (const NodeId source : sources) {
      PricedNode& node = part.nodes.emplace_back(graph_.nodes[source]);
      node.owner = local_[node.owner];
      for (ClassId& child : node.children) child = local_[child];
      std::erase_if(node.children, [&](ClassId child) { return child >= inside_.size(); });
      std::ranges::sort(node.children);
    }
    part.roots = {0};
    part.index(inside_.size());
    return part;
  }

  static std::optional<Solution> cheapest(const PricedGraph& part) {
    const std::optional<Progress> progress = sweep(part, Limits(Options{}));
    return progress && progress->solved() ? std::optional(progress->best) : std::nullopt;
  }

  static bool is_smallest(const Solution& solution, PricedGraph part) {
    if (solution.price.bytes == 0) return true;
    for (PricedNode& node : part.nodes) node.price = {.ticks = node.price.bytes};
    const std::optional<Solution> smallest = cheapest(part);
    return smallest && smallest->price.ticks == solution.price.bytes;
  }

  void decide() {
    std::vector<NodeId> sources;
    for (const ClassId id : inside_) sources.append_range(members(id));
    const PricedGraph part = cut_out(sources);
    const std::optional<Solution> best = cheapest(part);
    if (!best || !is_smallest(*best, part)) return;
    for (NodeId id = 0; id < sources.size(); ++id) {
      const NodeId chosen = best->choices[part.nodes[id].owner];
      if (chosen == id) continue;
      graph_.nodes[sources[id]].removed = true;
      if (chosen != kNoNode) graph_.nodes[sources[chosen]].in_start |= part.nodes[id].in_start;
    }
    for (const ClassId id : std::span(inside_).subspan(1)) decided_[id] = true;
  }

  PricedGraph& graph_;
  std::vector<bool> is_root_;
  std::vector<bool> decided_;
  // The module at hand; the next two are by class.
  NodeId top_ = kNoNode;
  std::vector<std::size_t> users_met_;
  std::vector<ClassId> local_;
  std::vector<ClassId> met_;
  std::vector<ClassId> inside_;
  std::vector<ClassId> exits_;
};

}  // namespace

void decide_modules(PricedGraph& graph, std::span<const ClassId> classes) {
  Modules modules(graph);
  for (const ClassId id : classes) {
    for (const NodeId member : graph.members[id]) modules.try_top(member);
  }
}

}  // namespace onnxsat::extract
