// Two solutions usually differ in several unrelated places. Two changed classes must change
// together if one is the other's child and only one of the solutions has it, or if they lie on a
// cycle of the two solutions' union. Nothing else can make a mixture incomplete or cyclic.

#include "extract/solver/crossover.h"

namespace onnxsat::extract {
namespace {

DisjointSets link_changes(const PricedGraph& graph, const Choices& base, const Choices& other) {
  DisjointSets linked(graph.class_count());
  Adjacency edges(graph.class_count());
  for (ClassId id = 0; id < edges.size(); ++id) {
    for (const NodeId node : {base[id], other[id]}) {
      if (node == kNoNode) continue;
      for (const ClassId child : graph.nodes[node].children) {
        edges[id].push_back(child);
        if (base[child] == kNoNode || other[child] == kNoNode) linked.join(child, id);
      }
    }
  }
  for (const auto& component : strong_components(edges).vertices) {
    for (const ClassId id : component) linked.join(id, component[0]);
  }
  return linked;
}

}  // namespace

std::vector<Difference> differences(const PricedGraph& graph, const Choices& base,
                                    const Choices& other) {
  std::vector<Difference> result;
  if (base == other) return result;
  DisjointSets linked = link_changes(graph, base, other);
  const auto price_of = [&](NodeId id) { return id == kNoNode ? Price{} : graph.nodes[id].price; };
  std::vector<std::uint32_t> place(graph.class_count(), kNoNode);
  for (ClassId id = 0; id < place.size(); ++id) {
    if (base[id] == other[id]) continue;
    std::uint32_t& index = place[linked.find(id)];
    if (index == kNoNode) {
      index = result.size();
      result.emplace_back();
    }
    result[index].classes.push_back(id);
    result[index].change += price_of(other[id]) - price_of(base[id]);
  }
  return result;
}

Solution crossover(const PricedGraph& graph, const Choices& base, const Choices& other) {
  Choices mixed = base;
  for (const Difference& difference : differences(graph, base, other)) {
    if (difference.change < Price{}) difference.apply(other, mixed);
  }
  return trim(graph, mixed);
}

}  // namespace onnxsat::extract
