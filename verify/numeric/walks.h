#pragma once

// Ways through a graph in ONNX's spelling.

#include <algorithm>
#include <ranges>
#include <vector>

#include "tensor/bodies.h"

namespace onnxsat::verify {

// Whether the test holds for a node within this one's bodies.
template <typename Test>
bool any_within(const tensor::Node& node, const Test& test) {
  for (const auto& attribute : node.op.attributes) {
    for (const auto& body : bodies_in(attribute)) {
      for (const tensor::Node& inner : body->nodes) {
        if (test(inner) || any_within(inner, test)) return true;
      }
    }
  }
  return false;
}

// Whether it holds for a node of the graph or of its bodies.
template <typename Test>
bool any_node(const tensor::Graph& graph, const Test& test) {
  return std::ranges::any_of(
      graph.nodes, [&](const tensor::Node& node) { return test(node) || any_within(node, test); });
}

inline bool any_marked(const std::vector<tensor::ValueId>& ids, const std::vector<bool>& marks) {
  return std::ranges::any_of(
      ids, [&](tensor::ValueId id) { return id != tensor::kAbsent && marks[index_of(id)]; });
}

inline void mark_all(const std::vector<tensor::ValueId>& ids, std::vector<bool>& marks) {
  for (const tensor::ValueId id : ids) {
    if (id != tensor::kAbsent) marks[index_of(id)] = true;
  }
}

// By value: whether it is that one, or is needed for it.
inline std::vector<bool> ancestors_of(const tensor::Graph& graph, tensor::ValueId value) {
  std::vector<bool> needed(graph.values.size());
  needed[index_of(value)] = true;
  for (const tensor::Node& node : std::views::reverse(graph.nodes)) {
    if (any_marked(node.outputs, needed)) mark_all(node.inputs, needed);
  }
  return needed;
}

// By value: whether a node for which the test holds leads to it.
template <typename Test>
std::vector<bool> results_after(const tensor::Graph& graph, const Test& test) {
  std::vector<bool> reached(graph.values.size());
  for (const tensor::Node& node : graph.nodes) {
    if (any_marked(node.inputs, reached) || test(node) || any_within(node, test))
      mark_all(node.outputs, reached);
  }
  return reached;
}

}  // namespace onnxsat::verify
