#include "discovery/pricing.h"

#include <algorithm>
#include <array>

#include "cost/model/estimate.h"

namespace onnxsat::discovery {
namespace {

// The cost model takes a constant's sizes from its type, and asks its data only if it is uniform.
tensor::Tensor stand_in(ElementType element, std::optional<tensor::Scalar> uniform) {
  if (uniform) return tensor::Tensor::scalar(element, *uniform);
  return tensor::Tensor::from_scalars(element, {2}, std::array<tensor::Scalar, 2>{0.0, 1.0});
}

tensor::ValueId add_zero_bias(tensor::Graph& graph, const tensor::Node& node) {
  std::vector<Shape> shapes;
  for (const tensor::ValueId input : node.inputs) shapes.push_back(graph[input].type.shape.value());
  const ElementType element = graph[node.inputs[0]].type.element;
  return graph.add_value(
      {"", {element, node.op.definition->zero_bias(node.op, shapes)}, stand_in(element, 0.0)});
}

}  // namespace

Pricing::Pricing(const Pattern& pattern, cost::Context context)
    : pattern_(pattern), context_(std::move(context)) {
  context_.sizes.clear();
  for (const Unknown& entry : pattern.unknowns) {
    if (entry.is_dynamic) context_.sizes[entry.symbol.name()] = entry.value.as_integer().value();
  }
  // Timing each form would take hours.
  context_.timer = nullptr;
}

Term Pricing::as_in_model(Term term) const {
  const Term fixed = substitute(term, [this](Term part) -> std::optional<Term> {
    const Unknown* entry = pattern_.unknown(part);
    if (entry == nullptr || entry->is_dynamic) return std::nullopt;
    return entry->value;
  });
  return evaluate(fixed).transform(tensor::to_term).value_or(fixed);
}

double Pricing::of(std::span<const Cell> cells, std::span<const std::size_t> results) const {
  const std::vector<bool> used = cells_behind(cells, results);
  const auto settle = [this](Term term) { return as_in_model(term); };
  tensor::Graph graph;
  std::vector<tensor::ValueId> ids(cells.size());
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (!used[i]) continue;
    const Cell& cell = cells[i];
    Shape shape = cell.shape;
    std::ranges::transform(shape, shape.begin(), settle);
    ids[i] = graph.add_value({"", {cell.element, std::move(shape)}});
    if (cell.constant) {
      graph[ids[i]].data =
          stand_in(cell.element, cell.value ? evaluate(settle(*cell.value)) : std::nullopt);
    } else if (!cell.op) {
      graph.inputs.push_back(ids[i]);
    } else {
      tensor::Node node{.op = map_terms(*cell.op, settle), .outputs = {ids[i]}};
      for (const std::size_t operand : cell.operands) node.inputs.push_back(ids[operand]);
      if (lacks_bias(node.op, node.inputs.size()))
        node.inputs.push_back(add_zero_bias(graph, node));
      // Or else the cost model would take it for folded.
      if (node.op.is("Expand")) node.inputs[0] = graph.add_input("", graph[node.inputs[0]].type);
      graph.nodes.push_back(std::move(node));
    }
  }
  for (const std::size_t result : results) graph.add_output("", ids[result]);
  double time = 0;
  for (const cost::NodeCost& node : cost::estimate(graph, context_).nodes) time += node.time;
  return time;
}

}  // namespace onnxsat::discovery
