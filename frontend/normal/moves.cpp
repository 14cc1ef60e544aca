#include "frontend/normal/moves.h"

#include <algorithm>

namespace onnxsat::frontend {
namespace {

constexpr auto kPositionType = tensor::ElementType::int32;

// Up to rank 6, rules find cheaper ways.
bool is_beyond_rules(const tensor::TensorType& type) {
  constexpr std::size_t kHighestRankOfRules = 6;
  return type.shape && type.shape->size() > kHighestRankOfRules;
}

// Empty unless each element of the result is a copy of one of theirs.
std::vector<std::size_t> moved_operands(const tensor::Op& op, const tensor::TensorType& first) {
  const auto is_set_to = [&](const char* name, const char* text, bool by_default) {
    const tensor::AttributeValue* given = op.find(name);
    return given == nullptr ? by_default : *given == tensor::AttributeValue(std::string(text));
  };
  if (op.is_opaque("ScatterND") || op.is_opaque("ScatterElements"))
    return is_set_to("reduction", "none", true) ? std::vector<std::size_t>{0, 2}
                                                : std::vector<std::size_t>{};
  const bool moves = (op.is_opaque("Transpose") && is_beyond_rules(first)) ||
                     op.is_opaque("GatherND") || op.is_opaque("GatherElements") ||
                     (op.is_opaque("Pad") && !is_set_to("mode", "constant", true));
  return moves ? std::vector<std::size_t>{0} : std::vector<std::size_t>{};
}

tensor::ValueId in_a_row(tensor::Graph& graph, tensor::ValueId id) {
  const tensor::Terms count = {product(graph[id].type.shape.value())};
  return graph.add("Reshape", {id}, {{"shape", count}});
}

}  // namespace

std::optional<Positions> number_elements(Draft& draft, const tensor::Op& op,
                                         std::span<const tensor::ValueId> inputs) {
  tensor::Graph& graph = draft.graph;
  if (inputs.empty() || inputs[0] == tensor::kAbsent) return std::nullopt;
  const std::vector<std::size_t> moved = moved_operands(op, graph[inputs[0]].type);
  if (moved.empty() || moved.back() >= inputs.size() ||
      !accepts_element(op.type, draft.shared.opset, 0, kPositionType))
    return std::nullopt;
  const auto suits = [&](std::size_t i) {
    if (!std::ranges::contains(moved, i))
      return draft.is_constant(inputs[i]) &&
             (inputs[i] == tensor::kAbsent || is_integer(graph[inputs[i]].type.element));
    return inputs[i] != tensor::kAbsent && is_plain(graph[inputs[i]].type.element) &&
           graph[inputs[i]].type.element == graph[inputs[0]].type.element &&
           static_count(graph[inputs[i]].type).value_or(INT64_MAX) < INT32_MAX / 2;
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!suits(i)) return std::nullopt;
  }
  std::vector operands(inputs.begin(), inputs.end());
  std::vector<tensor::ValueId> rows;
  tensor::Term start = 0;
  for (const std::size_t i : moved) {
    const tensor::Shape shape = graph[inputs[i]].type.shape.value();
    const tensor::ValueId numbers =
        graph.add("Range", {},
                  {{"type", tensor::Term(static_cast<int>(kPositionType))},
                   {"start", start},
                   {"count", product(shape)}});
    operands[i] = graph.add("Reshape", {numbers}, {{"shape", shape}});
    rows.push_back(in_a_row(graph, inputs[i]));
    start = start + product(shape);
  }
  return Positions{graph.add("Concat", rows, {{"axis", tensor::Term(0)}}), std::move(operands)};
}

tensor::ValueId gather_elements(Draft& draft, tensor::ValueId elements, tensor::ValueId positions) {
  tensor::Graph& graph = draft.graph;
  const tensor::Shape shape = graph[positions].type.shape.value();
  const tensor::ValueId picked = graph.add("Gather", {elements, in_a_row(graph, positions)});
  return graph.add("Reshape", {picked}, {{"shape", shape}});
}

void join_reshapes_beyond_rules(tensor::Graph& graph) {
  const std::vector<std::uint32_t> made_by = producers(graph);
  for (tensor::Node& node : graph.nodes) {
    if (!node.op.is("Reshape") || !is_beyond_rules(graph[node.inputs[0]].type)) continue;
    const std::uint32_t before = made_by[index_of(node.inputs[0])];
    if (before == tensor::kNoProducer || !graph.nodes[before].op.is("Reshape")) continue;
    node.inputs = graph.nodes[before].inputs;
    node.spelling.clear();
  }
  remove_dead_nodes(graph);
}

}  // namespace onnxsat::frontend
