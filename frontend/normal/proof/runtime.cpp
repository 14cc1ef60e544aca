// ONNX Runtime's own operators, as its CPU kernels compute them, and ONNX's Scaler. The forms that
// frontend/normal/spell_fused.cpp writes come back as the entries that they were written from.

#include <map>

#include "frontend/normal/proof/composing.h"

namespace onnxsat::frontend::translation {
namespace {

struct Activation {
  std::string type;
  // Its attributes, in the table's order.
  Terms parameters;

  [[nodiscard]] ValueId applied(Source& node, ValueId x) const {
    if (type.empty()) return x;
    const auto& specs = tensor::find_operator(type)->attributes;
    std::vector<Attribute> attributes;
    for (std::size_t i = 0; i < specs.size(); ++i)
      attributes.push_back({specs[i].name, parameters[i]});
    return node.add(type, {x}, std::move(attributes));
  }
};

Activation activation_among(const Source& node, std::initializer_list<std::string_view> types,
                            Terms parameters) {
  const std::string type = node.op.text("activation");
  require(std::ranges::contains(types, type));
  const std::size_t count = tensor::find_operator(type)->attributes.size();
  require(count == 0 || parameters.size() == count);
  parameters.resize(count);
  return {type, std::move(parameters)};
}

void drop_activation(Source& node) {
  std::erase_if(node.op.attributes,
                [](const Attribute& each) { return each.name.starts_with("activation"); });
}

// Joins the Conv or Gemm that was last added with its activation, if the table has that entry.
ValueId activate(Source& node, ValueId linear, const Activation& activation) {
  const tensor::Node last = node.draft.graph.nodes.back();
  const tensor::Operator* fused = tensor::find_operator("Fused" + last.op.type);
  if (fused == nullptr ||
      !std::ranges::contains(fused->attribute("activation")->choices, activation.type)) {
    return activation.applied(node, linear);
  }
  node.draft.graph.nodes.pop_back();
  std::vector<Attribute> attributes = last.op.attributes;
  attributes.push_back({"activation", activation.type});
  for (std::size_t i = 0; i < activation.parameters.size(); ++i)
    attributes.push_back({i == 0 ? "first" : "second", activation.parameters[i]});
  return node.add(fused->name, last.inputs, std::move(attributes));
}

Results fused_conv(Source& node) {
  require(node.element() == ElementType::float32 && node.inputs.size() <= 4);
  Terms parameters;
  if (const auto* given = std::get_if<std::vector<float>>(node.op.find("activation_params"))) {
    for (const float number : *given) {
      require(!std::isnan(number));
      parameters.push_back(tensor::real(number));
    }
  }
  Activation activation;
  if (node.op.find("activation") != nullptr) {
    activation = activation_among(
        node, {"Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid"}, parameters);
  }
  drop_activation(node);
  Source conv = node;
  conv.op.type = "Conv";
  conv.inputs = node.inputs.first(std::min<std::size_t>(node.inputs.size(), 3));
  ValueId linear = windowed(conv)[0];
  node.exact = conv.exact;
  if (node.has(3))
    linear = node.add("Add", {linear, shaped_input(node, 3, sizes_of(node, linear))});
  return {activate(node, linear, activation)};
}

Results fused_gemm(Source& node) {
  require(node.element() == ElementType::float32);
  Terms parameters;
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (node.op.find(name) == nullptr) break;
    parameters.push_back(real_or(node, name, 0));
  }
  const Activation activation = activation_among(
      node, {"Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Elu", "Softplus"}, parameters);
  drop_activation(node);
  node.op.type = "Gemm";
  return {activate(node, as_in_table(node)[0], activation)};
}

Results fused_matmul(Source& node) {
  require_signature(node, 2, {"alpha", "transA", "transB", "transBatchA", "transBatchB"});
  require(is_float(node.element()));
  const auto operand = [&](std::size_t i, const std::string& side) {
    const auto rank = std::ssize(node.shape(i));
    Terms order = first_axes(rank);
    if (is_set(node, "transBatch" + side)) {
      require(rank > 2 && node.shape(0).size() == node.shape(1).size());
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    }
    if (is_set(node, "trans" + side) && rank > 1) std::swap(order[rank - 2], order[rank - 1]);
    return order == first_axes(rank) ? node.input(i) : transposed(node, node.input(i), order);
  };
  const ValueId result = node.add("MatMul", {operand(0, "A"), operand(1, "B")});
  const double alpha = required(real_or(node, "alpha", 1).as_real());
  return {alpha == 1 ? result : node.add("Mul", {result, scalar_like(node, result, alpha)})};
}

// Operand `i`, which has one entry for each of the first operand's last axis.
ValueId per_feature(Source& node, std::size_t i) {
  require(node.rank() > 0);
  return shaped_input(node, i, {node.shape().back()});
}

// Gelu, BiasGelu and FastGelu.
Results biased_gelu(Source& node) {
  const std::string& type = node.op.type;
  require_signature(node, type == "Gelu" ? 1 : 2, {});
  require(type == "Gelu" || node.rank() > 0);
  ValueId x = node.input(0);
  if (node.has(1) || type == "BiasGelu") x = node.add("Add", {x, per_feature(node, 1)});
  return {node.add("Gelu", {x}, {{"approximate", type == "FastGelu" ? "tanh" : "none"}})};
}

Results quick_gelu(Source& node) {
  require_signature(node, 1, {"alpha"});
  const ValueId x = node.input(0);
  const ValueId alpha = scalar_like(node, x, required(real_or(node, "alpha", 1.702F).as_real()));
  return {node.add("Mul", {x, node.add("Sigmoid", {node.add("Mul", {x, alpha})})})};
}

// The kernel counts the bias's rows, so it broadcasts only over the first or the last batch axes.
Results bias_softmax(Source& node) {
  require_signature(node, 2, {"axis", "is_inner_broadcast"});
  const Shape shape = node.shape();
  const std::size_t axis = axis_in(node.integer("axis", 1), node.rank());
  Shape bias = node.shape(1);
  require(bias.size() <= shape.size());
  bias.insert(bias.begin(), shape.size() - bias.size(), 1);
  const bool is_inner = node.op.integer("is_inner_broadcast") != 0;
  Shape wanted = shape;
  for (std::size_t step = 0; step < axis; ++step) {
    const std::size_t i = is_inner ? axis - 1 - step : step;
    if (bias[i] != Term(1)) break;
    wanted[i] = 1;
  }
  require(bias == wanted);
  const ValueId scores = node.add("Add", {node.input(0), node.input(1)});
  Shape rows(shape.begin(), shape.begin() + static_cast<std::ptrdiff_t>(axis));
  rows.push_back(flattened(shape, axis)[1]);
  return {node.reshape(node.add("Softmax", {node.reshape(scores, rows)}), shape)};
}

// Before they were standard, ONNX Runtime had both in the standard domain.
Results early_normalization(Source& node) {
  if (node.op.type != "LayerNormalization") node.op.type = "RMSNormalization";
  return as_in_table(node);
}

// The second and third outputs are for training, and the CPU kernel does not write them.
Results skip_normalization(Source& node) {
  const bool centres = node.op.type == "SkipLayerNormalization";
  const std::size_t bias = centres ? 4 : 3;
  require_signature(node, bias + 1, {"epsilon"});
  require((node.rank() == 2 || node.rank() == 3) && !is_read(node, 1) && !is_read(node, 2));
  const Shape shape = node.shape();
  const Shape skip = node.shape(1);
  require(skip.size() >= 2 && skip.size() <= shape.size());
  Term fits = all_equal(std::span(skip).last(2), std::span(shape).last(2));
  if (skip.size() == 3) fits = fits && (equal(skip[0], shape[0]) || equal(skip[0], 1));
  ValueId skipped = node.checked(node.input(1), fits);
  if (skip != shape) skipped = node.add("Expand", {skipped}, {{"shape", shape}});
  ValueId total = node.add("Add", {node.input(0), skipped});
  if (node.has(bias)) total = node.add("Add", {total, per_feature(node, bias)});
  Results operands = {total, per_feature(node, 2)};
  if (centres && node.has(3)) operands.push_back(per_feature(node, 3));
  Results results = {node.add(centres ? "LayerNormalization" : "RMSNormalization", operands,
                              {{"epsilon", real_or(node, "epsilon", 1e-12F)}})};
  if (is_read(node, 3))
    results.insert(results.end(),
                   {scalar_like(node, total, 0), scalar_like(node, total, 0), total});
  return results;
}

Results scaler(Source& node) {
  require(node.rank() > 0 && node.element() != ElementType::float64);
  require(accepts_element("Add", 7, 0, node.element()) && bits_of(node.element()) >= 32);
  const auto* offsets = std::get_if<std::vector<float>>(node.op.find("offset"));
  const auto* scales = std::get_if<std::vector<float>>(node.op.find("scale"));
  require(offsets != nullptr && scales != nullptr && offsets->size() == scales->size());
  const auto count = std::ssize(*scales);
  require(count == 1 || (count > 1 && node.rank() <= 2));
  const auto constant = [&](const std::vector<float>& numbers) {
    std::vector<tensor::Scalar> values;
    for (const float number : numbers) values.emplace_back(double{number});
    return node.draft.graph.add_constant(
        Tensor::from_scalars(ElementType::float32, {count}, values));
  };
  const ValueId x = node.checked(converted(node, node.input(0), ElementType::float32),
                                 tensor::truth(count == 1) || equal(node.shape().back(), count));
  return {node.add("Mul", {node.add("Sub", {x, constant(*offsets)}), constant(*scales)})};
}

}  // namespace

Translator runtime_composer(const Op& op) {
  static const std::map<std::string_view, Translator> kComposers = {
      {".LayerNormalization", early_normalization},
      {".SimplifiedLayerNormalization", early_normalization},
      {"ai.onnx.ml.Scaler", scaler},
      {"com.microsoft.Attention", projected_attention},
      {"com.microsoft.BiasGelu", biased_gelu},
      {"com.microsoft.BiasSoftmax", bias_softmax},
      {"com.microsoft.FastGelu", biased_gelu},
      {"com.microsoft.FusedConv", fused_conv},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", biased_gelu},
      {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float},
      {"com.microsoft.MultiHeadAttention", multi_head_attention},
      {"com.microsoft.QuickGelu", quick_gelu},
      {"com.microsoft.RotaryEmbedding", runtime_rotary_embedding},
      {"com.microsoft.SkipLayerNormalization", skip_normalization},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_normalization},
      {"com.microsoft.TransposeMatMul", fused_matmul},
  };
  const auto found = kComposers.find(op.domain + "." + op.type);
  return found != kComposers.end() ? found->second : nullptr;
}

}  // namespace onnxsat::frontend::translation
