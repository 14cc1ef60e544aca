// Attention, rotary embedding, activated Conv and Gemm, and quantization. The standard operator is
// written if the opset has it, and else ONNX Runtime's own if the dialect allows.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "frontend/normal/spell.h"
#include "tensor/operator.h"

namespace onnxsat::frontend {
namespace {

using tensor::Attribute;
using tensor::ElementType;
using tensor::kAbsent;
using tensor::Node;
using tensor::Shape;
using tensor::Tensor;
using tensor::Term;
using tensor::ValueId;
using Attributes = std::vector<Attribute>;
using Ids = std::vector<ValueId>;

constexpr int kAttentionOpset = 23;

Shape shape_of(const Emitter& out, ValueId id) { return out.graph[id].type.shape.value(); }

// Whether it may be written at all. Only for float32 are these kernels there and fast.
bool is_writable(Emitter& out, const Node& node) {
  if (out.graph[node.inputs[0]].type.element != ElementType::float32)
    out.refuse(fmt::format("{} is written for float32 only", node.op.type));
  for (const Attribute& attribute : node.op.attributes) {
    const auto* term = std::get_if<Term>(&attribute.value);
    const auto* terms = std::get_if<tensor::Terms>(&attribute.value);
    if ((term != nullptr && term->kind() != tensor::TermKind::literal) ||
        (terms != nullptr && !to_integers(*terms))) {
      out.refuse(fmt::format("its attribute '{}' cannot be computed at run time", attribute.name));
    }
  }
  return out.problem.empty();
}

void finish_runtime_node(Emitter& out, const Node& node, std::string type, Ids inputs,
                         Attributes attributes) {
  if (!out.dialect.runtime_ops) out.refuse(fmt::format("it has no {}", node.op.type));
  out.append(
      {{.type = std::move(type), .attributes = std::move(attributes), .domain = "com.microsoft"},
       std::move(inputs),
       node.outputs,
       node.name,
       "",
       node.extras});
}

tensor::Body branch_of(const Emitter& out, const Ids& captured, Node only) {
  tensor::Graph body{.name = only.op.type};
  std::map<ValueId, ValueId> inner = {{kAbsent, kAbsent}};
  for (const ValueId outer : captured)
    inner[outer] = body.captures.emplace_back(body.add_value({.type = out.graph[outer].type}));
  for (ValueId& input : only.inputs) input = inner.at(input);
  only.outputs = {body.add_value({.type = {ElementType::float32}})};
  body.outputs.push_back({"", only.outputs[0], {ElementType::float32}});
  body.nodes.push_back(std::move(only));
  return std::make_shared<const tensor::Graph>(std::move(body));
}

// The kernel that was last written refuses a 0 among `sizes`. There the result is zeros, if
// anything.
void skip_when_empty(Emitter& out, const Shape& sizes, const Shape& result) {
  Term has_data = tensor::truth(true);
  for (const Term size : sizes) has_data = has_data && at_most(1, size);
  if (has_data.is_true() || !out.problem.empty()) return;
  const Node kernel = std::move(out.graph.nodes.back());
  out.graph.nodes.pop_back();
  const ValueId shape = out.list(result);
  Ids captured = {shape};
  for (const ValueId input : kernel.inputs) {
    if (input != kAbsent && !std::ranges::contains(captured, input)) captured.push_back(input);
  }
  const Node zeros{{.type = "ConstantOfShape"}, {shape}};
  if (out.opset() < 11) out.refuse("its If needs branches of known shapes");
  Node choice{{.type = "If",
               .attributes = {{"then_branch", branch_of(out, captured, kernel)},
                              {"else_branch", branch_of(out, captured, zeros)}},
               .captures = static_cast<int>(captured.size())},
              {out.number(has_data, true)},
              kernel.outputs};
  for (const tensor::Op& op : {choice.op, zeros.op})
    out.refuse(why_not_allowed(op, out.dialect.limits));
  choice.inputs.append_range(captured);
  out.graph.nodes.push_back(std::move(choice));
}

void attention(Emitter& out, const Node& node) {
  if (!is_writable(out, node)) return;
  // ONNX takes the root of the scale, and ONNX Runtime reads 0 as "the usual one".
  if (node.op.number("scale") <= 0) out.refuse("its scale must be positive");
  Ids inputs = node.inputs;
  const bool masked = inputs.size() == 4;
  if (masked && shape_of(out, inputs[3]).empty()) {
    const Shape full = {1, 1, shape_of(out, inputs[0])[1], shape_of(out, inputs[1])[1]};
    inputs[3] = out.add("Expand", {inputs[3], out.list(full)}, {}, ElementType::float32);
  }
  const Term heads = node.op.term("q_num_heads");
  const bool shares_keys = heads != node.op.term("kv_num_heads");
  if (shares_keys && masked && shape_of(out, node.inputs[3]).size() == 4 &&
      shape_of(out, node.inputs[3])[1] != Term(1)) {
    out.refuse("ONNX Runtime refuses shared keys beside a mask for each head");
  }
  const Shape queries = shape_of(out, inputs[0]);
  const Shape values = shape_of(out, inputs[2]);
  const Shape result = {queries[0], queries[1],
                        floor_div(values[2], node.op.term("kv_num_heads")) * heads};
  if (out.opset() >= kAttentionOpset) {
    finish_node(out, node, "Attention", inputs, node.op.attributes);
    const bool had_this_kernel = node.spelling == "Attention";
    if (!had_this_kernel) skip_when_empty(out, {queries[0], queries[1], values[1]}, result);
    return;
  }
  if (shares_keys) out.refuse("it has no Attention with shared keys");
  // The projections' bias and the padding mask come before the additive mask.
  if (masked) inputs.insert(inputs.begin() + 3, 2, kAbsent);
  finish_runtime_node(out, node, "MultiHeadAttention", inputs,
                      {{"num_heads", heads}, {"scale", node.op.term("scale")}});
  skip_when_empty(out, {queries[0]}, result);
}

// ONNX Runtime's own takes a table of angles, and for each token a row of it.
void rotary_embedding(Emitter& out, const Node& node) {
  if (!is_writable(out, node)) return;
  if (out.opset() >= kAttentionOpset)
    return finish_node(out, node, "RotaryEmbedding", node.inputs, node.op.attributes);
  const Shape angles = shape_of(out, node.inputs[1]);
  const auto table = [&](ValueId id) {
    return out.add("Reshape", {id, out.list({-1, angles[2]})}, {}, ElementType::float32);
  };
  const Ids bounds = {out.number(0, true), out.number(angles[0] * angles[1], true),
                      out.number(1, true)};
  const ValueId rows = out.add("Range", bounds, {}, ElementType::int64);
  const ValueId positions =
      out.add("Reshape", {rows, out.list({angles[0], angles[1]})}, {}, ElementType::int64);
  finish_runtime_node(out, node, "RotaryEmbedding",
                      {node.inputs[0], positions, table(node.inputs[1]), table(node.inputs[2])},
                      node.op.attributes);
  skip_when_empty(out, {angles[0]}, shape_of(out, node.inputs[0]));
}

void activated(Emitter& out, const Node& node) {
  if (!is_writable(out, node)) return;
  Attributes attributes = node.op.attributes;
  std::erase_if(attributes, [](const Attribute& each) {
    return each.name == "first" || each.name == "second";
  });
  std::vector parameters = {static_cast<float>(node.op.number("first")),
                            static_cast<float>(node.op.number("second"))};
  const std::string& activation = node.op.text("activation");
  if (activation == "Clip" && parameters[0] > parameters[1])
    out.refuse("its Clip needs bounds that are in order");
  parameters.resize(tensor::find_operator(activation)->attributes.size());
  if (!parameters.empty() && node.op.is("FusedConv"))
    attributes.emplace_back("activation_params", parameters);
  if (!parameters.empty() && node.op.is("FusedGemm"))
    attributes.emplace_back("activation_alpha", node.op.term("first"));
  finish_runtime_node(out, node, node.op.type, node.inputs, std::move(attributes));
}

void quantizing(Emitter& out, const Node& node) {
  if (!sizes_needed(node.op).empty()) return out.refuse("its parameters are not constant");
  const ElementType narrow = node.op.is("QuantizeLinear")
                                 ? static_cast<ElementType>(node.op.integer("to"))
                                 : out.graph[node.inputs[0]].type.element;
  const Tensor scale = Tensor::scalar(ElementType::float32, node.op.number("scale"));
  const Tensor zero = Tensor::scalar(narrow, node.op.integer("zero_point"));
  finish_node(out, node, node.op.type, {node.inputs[0], out.constant(scale), out.constant(zero)});
}

}  // namespace

bool spell_fused(Emitter& out, const Node& node) {
  static const std::map<std::string_view, void (*)(Emitter&, const Node&)> kSpellers = {
      {"Attention", attention},       {"DequantizeLinear", quantizing},
      {"FusedConv", activated},       {"FusedGemm", activated},
      {"QuantizeLinear", quantizing}, {"RotaryEmbedding", rotary_embedding}};
  const auto found = kSpellers.find(node.op.type);
  if (found != kSpellers.end()) found->second(out, node);
  return found != kSpellers.end();
}

}  // namespace onnxsat::frontend
