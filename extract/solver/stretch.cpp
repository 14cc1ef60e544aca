// One wide place, such as a dozen mergeable branches, must not cost a long network its sweep. The
// stretch around it becomes a small problem of its own: a new root chooses among the entries, and
// some of the exits are free.

#include "extract/solver/stretch.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "extract/solver/solve.h"

namespace onnxsat::extract {
namespace {

// The exits come first, as classes and as nodes; then the new root, with a node for each entry.
struct Cutout {
  PricedGraph graph;
  std::vector<NodeId> sources;  // kNoNode for the exits and the entries
  Price offset;                 // taken off each entry's price
};

Cutout cut_out(const PricedGraph& graph, const Stretch& stretch) {
  std::unordered_map<ClassId, ClassId> local;
  ClassId count = 0;
  for (const ClassId id : stretch.exits) local[id] = count++;
  const ClassId root = count++;
  for (const ClassId id : stretch.classes) local[id] = count++;

  Cutout cutout{.offset = {std::ranges::min(stretch.entries, {}, &Demand::price).price.ticks}};
  const auto add = [&](ClassId owner, std::vector<ClassId> children, Price price, NodeId source) {
    for (ClassId& child : children) child = local.at(child);
    std::ranges::sort(children);
    cutout.graph.nodes.push_back({owner, std::move(children), price});
    cutout.sources.push_back(source);
  };
  for (ClassId id = 0; id < root; ++id) add(id, {}, {}, kNoNode);
  const std::int64_t fewest_ties = std::ranges::min(stretch.entries, {}, [](const Demand& d) {
                                     return d.price.ties;
                                   }).price.ties;
  cutout.offset.ties = fewest_ties;
  for (const Demand& entry : stretch.entries) {
    add(root, entry.awaited, entry.price - cutout.offset, kNoNode);
  }
  for (const ClassId id : stretch.classes) {
    for (const NodeId member : graph.members[id]) {
      add(local[id], graph.nodes[member].children, graph.nodes[member].price, member);
    }
  }
  cutout.graph.roots = {root};
  for (const ClassId id : stretch.roots) cutout.graph.roots.push_back(local[id]);
  cutout.graph.index(count);
  return cutout;
}

std::optional<Passage> find_passage(const Cutout& cutout, const Stretch& stretch,
                                    const Limits& limits) {
  const PricedGraph& graph = cutout.graph;
  const Choices any = derive(graph, graph.weights(), Combine::kMax).choices;
  if (std::ranges::any_of(graph.roots, [&](ClassId root) { return any[root] == kNoNode; })) {
    return std::nullopt;
  }
  const Progress progress = solve(graph, trim(graph, any).choices, Solvers::kAllButSweep, limits);
  Passage passage{.exit = {.price = progress.best.price + cutout.offset},
                  .loss = progress.best.price.ticks - progress.bound};
  for (const NodeId id : progress.best.choices) {
    if (id == kNoNode) continue;
    if (id < stretch.exits.size()) {
      passage.exit.awaited.push_back(stretch.exits[id]);
    } else if (cutout.sources[id] == kNoNode) {
      passage.entry = id - stretch.exits.size();
    } else {
      passage.nodes.push_back(cutout.sources[id]);
    }
  }
  return passage;
}

}  // namespace

std::vector<Passage> find_passages(const PricedGraph& graph, const Stretch& stretch,
                                   const Limits& limits) {
  Cutout cutout = cut_out(graph, stretch);
  std::vector<Passage> passages;
  // An answer that leaves some of its free exits unused is also the answer without them.
  std::vector<std::pair<unsigned, unsigned>> answered;  // the exits that were free, and used
  for (unsigned free = 1U << stretch.exits.size(); free-- > 0;) {
    const auto covers = [&](const auto& known) {
      return (free & ~known.first) == 0 && (known.second & ~free) == 0;
    };
    if (std::ranges::any_of(answered, covers)) continue;
    for (NodeId id = 0; id < stretch.exits.size(); ++id) {
      cutout.graph.nodes[id].removed = ((free >> id) & 1) == 0;
    }
    cutout.graph.index(cutout.graph.class_count());
    std::optional<Passage> passage = find_passage(cutout, stretch, limits.share(0.2));
    unsigned used = 0;
    for (std::size_t i = 0; passage && i < stretch.exits.size(); ++i) {
      if (std::ranges::contains(passage->exit.awaited, stretch.exits[i])) used |= 1U << i;
    }
    answered.emplace_back(free, used);
    if (passage) passages.push_back(std::move(*passage));
  }
  return passages;
}

}  // namespace onnxsat::extract
