#include "tensor/graph.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "io/error.h"
#include "io/wording.h"
#include "tensor/bodies.h"
#include "tensor/claim.h"
#include "tensor/operator.h"

namespace onnxsat::tensor {
namespace {

bool can_be_constant(const Op& op) {
  if (op.definition != nullptr) return sizes_needed(op).empty();
  return op.deterministic && op.type != "DequantizeLinear";
}

std::string value_text(const Graph& graph, ValueId id) {
  if (id == kAbsent) return "\"\"";
  const Value& value = graph[id];
  if (!value.name.empty()) return io::printable(value.name);
  const auto number =
      value.data && value.data->sizes().empty() ? value.data->uniform_value() : std::nullopt;
  return number ? to_string(to_term(*number)) : fmt::format("%{}", index_of(id));
}

std::string values_text(const Graph& graph, std::span<const ValueId> ids) {
  std::vector<std::string> names;
  for (const ValueId id : ids) names.push_back(value_text(graph, id));
  return fmt::to_string(fmt::join(names, ", "));
}

}  // namespace

ValueId Graph::add_value(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_input(std::string input_name, TensorType type) {
  return inputs.emplace_back(add_value({std::move(input_name), std::move(type)}));
}

ValueId Graph::add_constant(Tensor data, std::string constant_name) {
  TensorType type = data.type();
  return add_value({std::move(constant_name), std::move(type), std::move(data)});
}

ValueId Graph::add(std::string_view type, std::vector<ValueId> operands,
                   std::vector<Attribute> attributes) {
  std::vector<Shape> shapes;
  for (const ValueId operand : operands) {
    const auto& shape = (*this)[operand].type.shape;
    if (!shape) throw Error("", fmt::format("an operand of {} has no known rank", type));
    shapes.push_back(*shape);
  }
  const int rank = shapes.empty() ? 0 : static_cast<int>(shapes[0].size());
  Op op = make_op(type, std::move(attributes), rank);
  if (op.definition->zero_bias && operands.size() + 1 == op.definition->operands.size()) {
    const Shape shape = op.definition->zero_bias(op, shapes);
    ValueId zeros = add_constant(Tensor::scalar((*this)[operands[0]].type.element, 0.0));
    if (!shape.empty()) zeros = add("Expand", {zeros}, {{"shape", shape}});
    operands.push_back(zeros);
  }
  const Meaning result = meaning(op, types_of(operands));
  for (const Condition& condition : result.conditions) {
    if (condition.holds.is_false())
      throw Error("", fmt::format("{}: {}", type, describe(condition)));
  }
  const ValueId output = add_value({"", {result.result.element, result.result.shape}});
  nodes.push_back({std::move(op), std::move(operands), {output}});
  return output;
}

void Graph::add_output(std::string output_name, ValueId value) {
  outputs.push_back({std::move(output_name), value, (*this)[value].type});
}

std::vector<TensorType> Graph::types_of(std::span<const ValueId> ids) const {
  std::vector<TensorType> types;
  types.reserve(ids.size());
  for (const ValueId id : ids) types.push_back(id == kAbsent ? TensorType() : (*this)[id].type);
  return types;
}

std::optional<int> standard_opset(const Model& model) {
  const auto found = model.opsets.find("");
  return found == model.opsets.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::uint32_t> producers(const Graph& graph) {
  std::vector<std::uint32_t> result(graph.values.size(), kNoProducer);
  for (std::uint32_t position = 0; position < graph.nodes.size(); ++position) {
    for (const ValueId output : graph.nodes[position].outputs) {
      if (output != kAbsent) result[index_of(output)] = position;
    }
  }
  return result;
}

std::vector<std::vector<std::uint32_t>> consumers(const Graph& graph) {
  std::vector<std::vector<std::uint32_t>> result(graph.values.size());
  for (std::uint32_t position = 0; position < graph.nodes.size(); ++position) {
    for (const ValueId input : graph.nodes[position].inputs) {
      if (input != kAbsent) result[index_of(input)].push_back(position);
    }
  }
  return result;
}

std::vector<bool> constant_values(const Graph& graph) {
  std::vector<bool> constant(graph.values.size());
  for (std::size_t i = 0; i < constant.size(); ++i) constant[i] = graph.values[i].data.has_value();
  for (const ValueId input : graph.inputs) constant[index_of(input)] = false;
  const auto is_constant = [&](ValueId id) { return id == kAbsent || constant[index_of(id)]; };
  for (const Node& node : graph.nodes) {
    if (!std::ranges::all_of(node.inputs, is_constant) || !can_be_constant(node.op)) continue;
    for (const ValueId output : node.outputs) {
      if (output != kAbsent) constant[index_of(output)] = true;
    }
  }
  return constant;
}

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  const auto need = [&](ValueId id) {
    if (id != kAbsent) needed[index_of(id)] = true;
  };
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(node.outputs,
                                [&](ValueId id) { return id != kAbsent && needed[index_of(id)]; });
  };
  for (const Output& output : graph.outputs) need(output.value);
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (!is_dead(node)) std::ranges::for_each(node.inputs, need);
  }
  std::erase_if(graph.nodes, is_dead);
  std::ranges::for_each(graph.inputs, need);
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i]) graph.values[i].data.reset();
  }
}

std::int64_t count_nodes(const Graph& graph) {
  std::int64_t count = std::ssize(graph.nodes);
  for (const Node& node : graph.nodes) {
    for_each_body(node.op, [&](const Body& body) { count += count_nodes(*body); });
  }
  return count;
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) {
    text += fmt::format("{} = {}({})\n", values_text(graph, node.outputs), to_string(node.op),
                        values_text(graph, node.inputs));
  }
  return text;
}

Term any_element(Sort sort) { return variable("%element", sort); }

}  // namespace onnxsat::tensor
