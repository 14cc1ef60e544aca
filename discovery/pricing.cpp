#include "discovery/pricing.h"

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

double price_cells(std::span<const Cell> cells, std::span<const std::size_t> results,
                   const Values& model, const cost::Context& context) {
  const std::vector<bool> used = cells_behind(cells, results);
  const auto number = [&](Term term) { return tensor::to_term(model(term).value()); };
  tensor::Graph graph;
  std::vector<tensor::ValueId> ids(cells.size());
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (!used[i]) continue;
    const Cell& cell = cells[i];
    ids[i] = graph.add_value({"", {cell.element, tensor::to_shape(model.sizes(cell.shape))}});
    if (cell.constant) {
      graph[ids[i]].data = stand_in(cell.element, cell.value ? model(*cell.value) : std::nullopt);
    } else if (!cell.op) {
      graph.inputs.push_back(ids[i]);
    } else {
      tensor::Node node{.op = map_terms(*cell.op, number), .outputs = {ids[i]}};
      for (const std::size_t operand : cell.operands) node.inputs.push_back(ids[operand]);
      if (lacks_bias(node.op, node.inputs.size()))
        node.inputs.push_back(add_zero_bias(graph, node));
      graph.nodes.push_back(std::move(node));
    }
  }
  for (const std::size_t result : results) graph.add_output("", ids[result]);
  double time = 0;
  for (const cost::NodeCost& node : cost::estimate(graph, context).nodes) time += node.time;
  return time;
}

}  // namespace onnxsat::discovery
