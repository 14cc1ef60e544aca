#include <map>

#include "frontend/normal/translation/source.h"

namespace onnxsat::frontend::translation {
namespace {

Results cast_like(Source& node) {
  const Term to = static_cast<int>(node.draft.graph[node.input(1)].type.element);
  return {node.add("Cast", {node.input(0)}, {{"to", to}})};
}

Results clip(Source& node) {
  const double absent =
      node.for_proof() ? HUGE_VAL : absent_clip_bound(node.element(), node.opset());
  const Term low = tensor::real(node.number("min", 1, -absent));
  const Term high = tensor::real(node.number("max", 2, absent));
  return {node.add("Clip", {node.input(0)}, {{"min", low}, {"max", high}})};
}

// An exponent of another type than the base is converted, if it is one number that stays the same.
Results power(Source& node) {
  if (node.draft.graph[node.input(1)].type.element == node.element()) return as_in_table(node);
  const double exponent = node.number("", 1, 0);
  require(tensor::to_double(convert(exponent, node.element())) == exponent);
  const Tensor converted = Tensor::scalar(node.element(), exponent).reshaped(node.data(1).sizes());
  return {node.add("Pow", {node.input(0), node.draft.graph.add_constant(converted)})};
}

Results dropout(Source& node) {
  require(node.number("", 2, 0) == 0);
  Results results = {node.add("Identity", {node.input(0)})};
  if (node.used.size() > 1 && node.used[1]) {
    // Before opset 12 the mask of inference is not specified.
    require(node.opset() >= 12);
    const ValueId kept = node.draft.graph.add_constant(Tensor::scalar(ElementType::boolean, true));
    results.push_back(node.add("Expand", {kept}, {{"shape", node.shape()}}));
  }
  return results;
}

Results reduce(Source& node) {
  Terms axes = node.list("axes", 1).value_or(Terms{});
  if (axes.empty() && node.integer("noop_with_empty_axes", 0) == 0) axes = first_axes(node.rank());
  if (axes.empty()) {
    // The other reductions also do something to each element.
    const std::string& type = node.op.type;
    require(type == "ReduceSum" || type == "ReduceMean" || type == "ReduceMax" ||
            type == "ReduceMin" || type == "ReduceProd");
    return {node.add("Identity", {node.input(0)})};
  }
  // ONNX Runtime ignores the negative axes of an empty tensor. The spelling keeps all or none.
  const auto is_negative = [](Term axis) { return axis.as_integer() < 0; };
  const auto is_filled = [&](Term size) { return node.draft.known.is_positive(size); };
  const bool from_end = std::ranges::all_of(axes, is_negative);
  require(node.for_proof() || from_end || std::ranges::none_of(axes, is_negative) ||
          std::ranges::all_of(node.shape(), is_filled));
  node.drop_attribute("noop_with_empty_axes");
  node.op.set("axes", axes);
  node.inputs = node.inputs.first(1);
  Results results = as_in_table(node);
  if (!node.for_proof() && from_end) {
    std::ranges::sort(axes, {}, &Term::as_integer);
    node.draft.graph.nodes.back().spelling = node.op.type + to_string(axes);
  }
  return results;
}

// Before opset 13 it spans all the axes from `axis` on.
Results softmax(Source& node) {
  if (node.opset() >= 13) return as_in_table(node);
  const Shape shape = node.shape();
  const std::size_t first = axis_in(node.integer("axis", 1), node.rank());
  std::vector<std::size_t> spanned;
  for (std::size_t axis = first; axis < shape.size(); ++axis) {
    if (shape[axis] != Term(1)) spanned.push_back(axis);
  }
  if (spanned.size() <= 1) {
    const Term axis = term_of(spanned.empty() ? first : spanned[0]);
    return {node.add(node.op.type, {node.input(0)}, {{"axis", axis}})};
  }
  Shape joined(shape.begin(), shape.begin() + static_cast<std::ptrdiff_t>(first));
  joined.push_back(flattened(shape, first)[1]);
  const ValueId rows = node.reshape(node.input(0), joined);
  return {node.reshape(node.add(node.op.type, {rows}, {{"axis", term_of(first)}}), shape)};
}

// More than one output means training, even if the others are not read.
Results batch_normalization(Source& node) {
  require(node.used.size() == 1);
  return as_in_table(node);
}

// Before opset 21 it has a scale for each group, not for each channel.
Results group_normalization(Source& node) {
  require(node.opset() >= 21);
  return as_in_table(node);
}

// The default scale depends on the width of a head.
Results attention(Source& node) {
  require(node.rank() == 3 && node.op.integer("q_num_heads") > 0);
  if (node.op.find("scale") == nullptr) {
    const std::int64_t width =
        required(node.shape()[2].as_integer()) / node.op.integer("q_num_heads");
    node.op.set("scale", tensor::real(1 / std::sqrt(static_cast<float>(width))));
  }
  Results operands(node.inputs.begin(), node.inputs.end());
  Shape mask = node.has(3) ? node.shape(3) : Shape{};
  // A mask may turn out to have one row for all queries, so it says nothing of their number.
  if (mask.size() == 4 && mask[2] != node.shape()[1] && !mask[2].as_integer()) {
    mask[2] = node.shape()[1];
    operands[3] = node.add("Expand", {operands[3]}, {{"shape", mask}});
  }
  Source complete{node.draft, node.op, operands, node.used};
  return as_in_table(complete);
}

// ONNX Runtime also stretches the operand to a larger slope.
Results prelu(Source& node) {
  const Shape shape = node.shape();
  const Shape slope = node.shape(1);
  for (std::size_t back = 1; back <= std::min(shape.size(), slope.size()); ++back) {
    const Term size = shape[shape.size() - back];
    const Term given = slope[slope.size() - back];
    require(given == Term(1) || given == size || node.is_at_least(size, 2));
  }
  return as_in_table(node);
}

// Quantized weights stay opaque, so that they are never folded into floats.
Results quantizing(Source& node) {
  require(!node.draft.is_constant(node.input(0)) && node.integer("block_size", 0) == 0);
  require(node.integer("output_dtype", 0) == 0 && node.integer("precision", 0) == 0);
  const Tensor scale = node.data(1);
  const Tensor zero = node.data(2);
  require(scale.element() == ElementType::float32 && scale.is_finite());
  require(scale.sizes().empty() && zero.sizes().empty() && is_integer(zero.element()));
  std::vector<Attribute> attributes = {{"scale", tensor::to_term(scale.at(0))},
                                       {"zero_point", tensor::to_term(zero.at(0))}};
  if (node.op.type == "QuantizeLinear")
    attributes.push_back({"to", Term(static_cast<int>(zero.element()))});
  return {node.add(node.op.type, {node.input(0)}, std::move(attributes))};
}

}  // namespace

Translator arithmetic_translator(const std::string& type) {
  static const std::map<std::string_view, Translator> kTranslators = {
      {"Attention", attention},
      {"BatchNormalization", batch_normalization},
      {"CastLike", cast_like},
      {"Clip", clip},
      {"DequantizeLinear", quantizing},
      {"Dropout", dropout},
      {"Einsum", einsum},
      {"GroupNormalization", group_normalization},
      {"LogSoftmax", softmax},
      {"Pow", power},
      {"PRelu", prelu},
      {"QuantizeLinear", quantizing},
      {"Softmax", softmax},
  };
  if (const auto found = kTranslators.find(type); found != kTranslators.end()) return found->second;
  return type.starts_with("Reduce") && tensor::find_operator(type) != nullptr ? reduce : nullptr;
}

}  // namespace onnxsat::frontend::translation
