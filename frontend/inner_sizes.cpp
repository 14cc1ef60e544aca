#include "frontend/inner_sizes.h"

#include <algorithm>

#include "tensor/operator.h"

namespace onnxsat::frontend {
namespace {

void add_sizes_brought_in(const tensor::Graph& graph, const tensor::Node& node,
                          tensor::Terms& sizes) {
  if (node.op.definition != nullptr) return;
  for (const tensor::ValueId output : node.outputs) {
    if (output == tensor::kAbsent) continue;
    for (const tensor::Term size : graph[output].type.shape.value_or(tensor::Shape())) {
      if (size.kind() == tensor::TermKind::symbol && !std::ranges::contains(sizes, size))
        sizes.push_back(size);
    }
  }
}

}  // namespace

tensor::Terms inner_sizes(const tensor::Graph& graph) {
  tensor::Terms sizes;
  for (const tensor::Node& node : graph.nodes) add_sizes_brought_in(graph, node, sizes);
  return sizes;
}

tensor::Terms sizes_in_reach(std::span<const tensor::TensorType> operands,
                             std::span<const tensor::Term> readable,
                             std::span<const tensor::Term> inner) {
  tensor::Terms sizes(readable.begin(), readable.end());
  for (const tensor::TensorType& operand : operands) {
    for (const tensor::Term size : operand.shape.value_or(tensor::Shape())) {
      for (const tensor::Term symbol : symbols_of(size)) {
        if (std::ranges::contains(inner, symbol) && !std::ranges::contains(sizes, symbol))
          sizes.push_back(symbol);
      }
    }
  }
  return sizes;
}

bool reads_sizes_in_time(const tensor::Graph& graph, const Dialect& dialect) {
  const tensor::Terms readable = readable_sizes(graph);
  tensor::Terms earlier;
  const auto is_at_hand = [&](tensor::Term size) {
    return std::ranges::contains(readable, size) || std::ranges::contains(earlier, size);
  };
  for (const tensor::Node& node : graph.nodes) {
    if (node.op.definition != nullptr && !std::ranges::all_of(sizes_needed(node.op), is_at_hand)) {
      const auto operands = graph.types_of(node.inputs);
      if (!can_express(node.op, operands, sizes_in_reach(operands, readable, earlier), dialect))
        return false;
    }
    add_sizes_brought_in(graph, node, earlier);
  }
  return true;
}

}  // namespace onnxsat::frontend
