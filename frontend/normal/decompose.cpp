// Newer operators in terms of older ones. The normalizations and Gelu are spelled as exporters did
// before those operators existed, which is what runtimes know how to fuse again.

#include <cmath>
#include <map>
#include <numbers>

#include "frontend/lower.h"
#include "frontend/normal/bodies.h"
#include "tensor/operator.h"

namespace onnxsat::frontend {
namespace {

using tensor::ElementType;
using tensor::Graph;
using tensor::Node;
using tensor::Term;
using tensor::Terms;
using tensor::ValueId;

ValueId with_number(Graph& graph, std::string_view type, ValueId x, double number) {
  return graph.add(type,
                   {x, graph.add_constant(tensor::Tensor::scalar(graph[x].type.element, number))});
}

ValueId converted(Graph& graph, ValueId x, ElementType element) {
  if (graph[x].type.element == element) return x;
  return graph.add("Cast", {x}, {{"to", Term(static_cast<int>(element))}});
}

void gelu(Graph& graph, const Node& node) {
  const ValueId x = node.inputs[0];
  ValueId curve{};
  if (node.op.text("approximate") == "none") {
    curve = graph.add("Erf", {with_number(graph, "Div", x, std::numbers::sqrt2)});
  } else {
    const ValueId cubic = with_number(graph, "Mul", with_number(graph, "Pow", x, 3), 0.044715);
    const double slope = std::sqrt(2 / std::numbers::pi);
    curve = graph.add("Tanh", {with_number(graph, "Mul", graph.add("Add", {x, cubic}), slope)});
  }
  const ValueId half = with_number(graph, "Mul", x, 0.5);
  graph.add("Mul", {half, with_number(graph, "Add", curve, 1)});
}

void hard_swish(Graph& graph, const Node& node) {
  const ValueId gate = graph.add("HardSigmoid", node.inputs, {{"alpha", tensor::real(1.0 / 6)}});
  graph.add("Mul", {node.inputs[0], gate});
}

// LayerNormalization, and RMSNormalization, which has no mean and no bias.
void normalization(Graph& graph, const Node& node) {
  const tensor::TensorType type = graph[node.inputs[0]].type;
  Terms axes;
  for (auto axis = node.op.integer("axis"); axis < std::ssize(type.shape.value()); ++axis) {
    axes.emplace_back(axis);
  }
  const auto mean = [&](ValueId id) { return graph.add("ReduceMean", {id}, {{"axes", axes}}); };
  // Squares would overflow in 16 bits.
  ValueId x = converted(graph, node.inputs[0],
                        bits_of(type.element) == 16 ? ElementType::float32 : type.element);
  const bool centres = node.inputs.size() == 3;
  if (centres) x = graph.add("Sub", {x, mean(x)});
  const ValueId variance = mean(with_number(graph, "Pow", x, 2));
  const ValueId deviation =
      graph.add("Sqrt", {with_number(graph, "Add", variance, node.op.number("epsilon"))});
  const ValueId standard = converted(graph, graph.add("Div", {x, deviation}), type.element);
  const ValueId scaled = graph.add("Mul", {standard, node.inputs[1]});
  if (centres) graph.add("Add", {scaled, node.inputs[2]});
}

ValueId reshaped(Graph& graph, ValueId x, Terms shape) {
  return graph.add("Reshape", {x}, {{"shape", std::move(shape)}});
}

ValueId transposed(Graph& graph, ValueId x, Terms order) {
  return graph.add("Transpose", {x}, {{"perm", std::move(order)}});
}

// [batch, tokens, given * width] as [batch, tokens, wanted, width], with each head repeated.
ValueId split_heads(Graph& graph, ValueId x, Term given, Term wanted) {
  const Terms flat = graph[x].type.shape.value();
  const Term width = floor_div(flat[2], given);
  if (given != wanted) {
    const Terms repeated = {flat[0], flat[1], given, floor_div(wanted, given), width};
    x = reshaped(graph, x, {flat[0], flat[1], given, 1, width});
    x = graph.add("Expand", {x}, {{"shape", repeated}});
  }
  return reshaped(graph, x, {flat[0], flat[1], wanted, width});
}

void attention(Graph& graph, const Node& node) {
  const Term heads = node.op.term("q_num_heads");
  const Term groups = node.op.term("kv_num_heads");
  const auto operand = [&](std::size_t i, Term given, Terms order) {
    return transposed(graph, split_heads(graph, node.inputs[i], given, heads), std::move(order));
  };
  const ValueId products =
      graph.add("MatMul", {operand(0, heads, {0, 2, 1, 3}), operand(1, groups, {0, 2, 3, 1})});
  const ValueId scaled = with_number(graph, "Mul", products, node.op.number("scale"));
  const ValueId weights = graph.add("Softmax", {graph.add("Add", {scaled, node.inputs[3]})});
  const ValueId mixed = graph.add("MatMul", {weights, operand(2, groups, {0, 2, 1, 3})});
  const Terms shape = graph[node.outputs[0]].type.shape.value();
  reshaped(graph, transposed(graph, mixed, {0, 2, 1, 3}), shape);
}

void rotary_embedding(Graph& graph, const Node& node) {
  const Term heads = node.op.term("num_heads");
  const Terms shape = graph[node.inputs[0]].type.shape.value();
  const Term half = graph[node.inputs[1]].type.shape.value()[2];
  const ValueId x = split_heads(graph, node.inputs[0], heads, heads);
  const ValueId cos = split_heads(graph, node.inputs[1], 1, 1);
  const ValueId sin = split_heads(graph, node.inputs[2], 1, 1);
  const auto half_from = [&](Term start) {
    return graph.add("Slice", {x}, {{"axis", Term(3)}, {"start", start}, {"count", half}});
  };
  const ValueId first = half_from(0);
  const ValueId second = half_from(half);
  const auto times = [&](ValueId a, ValueId b) { return graph.add("Mul", {a, b}); };
  const ValueId front = graph.add("Sub", {times(first, cos), times(second, sin)});
  const ValueId back = graph.add("Add", {times(second, cos), times(first, sin)});
  reshaped(graph, graph.add("Concat", {front, back}, {{"axis", Term(3)}}), shape);
}

void or_equal(Graph& graph, const Node& node) {
  const bool less = node.op.is("LessOrEqual");
  if (is_float(graph[node.inputs[0]].type.element)) {
    // Negating the opposite would be true for a NaN.
    const ValueId strictly = graph.add(less ? "Less" : "Greater", node.inputs);
    graph.add("Or", {strictly, graph.add("Equal", node.inputs)});
  } else {
    graph.add("Not", {graph.add(less ? "Greater" : "Less", node.inputs)});
  }
}

void strided_slice(Graph& graph, const Node& node) {
  const tensor::Op& op = node.op;
  if (!sizes_needed(op).empty()) return;
  const ValueId indices = graph.add("Range", {},
                                    {{"type", Term(static_cast<int>(ElementType::int64))},
                                     {"start", op.term("start")},
                                     {"count", op.term("count")},
                                     {"step", op.term("step")}});
  graph.add("Gather", {node.inputs[0], indices}, {{"axis", op.term("axis")}});
}

void decompose_bodies(Node& node, const Dialect& dialect) {
  std::vector<Graph> bodies;
  for (const tensor::Body& body : bodies_of(node.op))
    decompose(bodies.emplace_back(*body), dialect);
  set_bodies(node.op, std::move(bodies));
}

}  // namespace

void decompose(Graph& graph, const Dialect& dialect) {
  // Each appends nodes of which the last gives the result, or else nothing.
  static const std::map<std::string_view, void (*)(Graph&, const Node&)> kRecipes = {
      {"Attention", attention},
      {"Gelu", gelu},
      {"GreaterOrEqual", or_equal},
      {"HardSwish", hard_swish},
      {"LayerNormalization", normalization},
      {"LessOrEqual", or_equal},
      {"RMSNormalization", normalization},
      {"RotaryEmbedding", rotary_embedding},
      {"Slice", strided_slice}};
  const Terms readable = readable_sizes(graph);
  std::vector<Node> nodes;
  nodes.swap(graph.nodes);
  for (Node& node : nodes) {
    const std::size_t nodes_before = graph.nodes.size();
    const auto recipe = kRecipes.find(node.op.type);
    if (recipe != kRecipes.end() &&
        !can_express(node.op, graph.types_of(node.inputs), readable, dialect)) {
      recipe->second(graph, node);
    }
    if (graph.nodes.size() == nodes_before) {
      decompose_bodies(node, dialect);
      graph.nodes.push_back(std::move(node));
    } else {
      graph.nodes.back().outputs = node.outputs;
      graph.nodes.back().name = node.name;
    }
  }
}

}  // namespace onnxsat::frontend
