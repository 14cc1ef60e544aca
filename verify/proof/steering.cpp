#include "verify/proof/steering.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "tensor/operator.h"
#include "verify/smt/formula.h"

namespace onnxsat::verify {
namespace {

using tensor::ElementType;
using tensor::Graph;
using tensor::kAbsent;
using tensor::Node;
using tensor::ValueId;

constexpr std::int64_t kMostSteeringElements = 16;

// The operands that the normal form takes as terms. Axes it needs as numbers.
std::vector<std::size_t> steering_operands(const tensor::Op& op) {
  static const std::map<std::string_view, std::vector<std::size_t>> kOperands = {
      {"CenterCropPad", {1}}, {"ConstantOfShape", {0}}, {"Expand", {1}},  {"OneHot", {1}},
      {"Pad", {1}},           {"Range", {0, 1, 2}},     {"Reshape", {1}}, {"Resize", {3}},
      {"Slice", {1, 2, 4}},   {"Split", {1}},           {"Tile", {1}},    {"Trilu", {1}}};
  const auto found = kOperands.find(op.type);
  return found != kOperands.end() && op.is_opaque(op.type) ? found->second
                                                           : std::vector<std::size_t>();
}

}  // namespace

Terms element_symbols(const tensor::Value& input) {
  const auto& [element, shape, other] = input.type;
  const bool is_index = element == ElementType::int64 || element == ElementType::int32;
  if (!is_index || !shape || shape->size() > 1) return {};
  if (shape->empty()) return {tensor::variable(input.name, Sort::integer)};
  const std::int64_t count = shape->front().as_integer().value_or(0);
  Terms symbols;
  for (std::int64_t i = 0; i < count && count <= kMostSteeringElements; ++i)
    symbols.push_back(tensor::variable(fmt::format("{}[{}]", input.name, i), Sort::integer));
  return symbols;
}

SteeringInputs steering_inputs(const Graph& normal) {
  std::vector<bool> steers(normal.values.size());
  const auto mark = [&](ValueId id) {
    if (id != kAbsent && !is_float(normal[id].type.element)) steers[index_of(id)] = true;
  };
  const auto is_marked = [&](ValueId id) { return id != kAbsent && steers[index_of(id)]; };
  for (const Node& node : std::views::reverse(normal.nodes)) {
    const bool reads_values = traits_of(node.op).effect != tensor::Effect::ignores;
    if (reads_values && std::ranges::any_of(node.outputs, is_marked))
      std::ranges::for_each(node.inputs, mark);
    for (const std::size_t i : steering_operands(node.op)) {
      if (i < node.inputs.size()) mark(node.inputs[i]);
    }
  }
  SteeringInputs found;
  for (std::size_t i = 0; i < normal.inputs.size(); ++i) {
    if (is_marked(normal.inputs[i]) && !element_symbols(normal[normal.inputs[i]]).empty())
      found.insert(i);
  }
  return found;
}

void read_symbols_for(const SteeringInputs& inputs, Graph& graph) {
  for (const std::size_t position : inputs) {
    const ValueId id = graph.inputs[position];
    const tensor::Value input = graph[id];
    const ValueId symbols = graph.add("Sizes", {},
                                      {{"type", Term(static_cast<int>(input.type.element))},
                                       {"shape", input.type.shape.value_or(Terms{})},
                                       {"values", element_symbols(input)}});
    graph[symbols].name = input.name;
    std::ranges::rotate(graph.nodes, graph.nodes.end() - 1);
    for (Node& node : graph.nodes) std::ranges::replace(node.inputs, id, symbols);
    for (tensor::Output& output : graph.outputs) {
      if (output.value == id) output.value = symbols;
    }
  }
}

void tie_to_symbols(const SteeringInputs& inputs, tensor::Claim& claim) {
  for (const std::size_t position : inputs) {
    const ValueId id = claim.before.inputs[position];
    const Terms symbols = element_symbols(claim.before[id]);
    claim.before.add("Known", {id}, {{"values", symbols}});
    for (const auto& [input, holds] : claim.facts) {
      for (const Term symbol : input == position ? symbols : Terms{})
        claim.assumptions.push_back(replace(holds, {tensor::any_element(Sort::integer)}, {symbol}));
    }
  }
}

std::optional<tensor::Tensor> tied_value(const Graph& graph, ValueId input) {
  for (const Node& node : graph.nodes) {
    if (!node.op.is("Known") || node.inputs[0] != input) continue;
    const tensor::TensorType& type = graph[input].type;
    const auto numbers = tensor::to_integers(node.op.terms("values"));
    const auto sizes = tensor::to_integers(type.shape.value_or(Terms{}));
    if (!numbers || !sizes) return std::nullopt;
    const std::vector<tensor::Scalar> elements(numbers->begin(), numbers->end());
    return tensor::Tensor::from_scalars(type.element, *sizes, elements);
  }
  return std::nullopt;
}

}  // namespace onnxsat::verify
