// Quantized operators with any scales and zero points, as arithmetic.

#include <map>

#include "frontend/normal/proof/composing.h"

namespace onnxsat::frontend::translation {
namespace {

// A node with quantized weights stays opaque, so that they are never folded into floats.
void require_no_weight(const Source& node, std::size_t i) {
  constexpr std::int64_t kMostElements = 1024;
  require(!node.draft.is_constant(node.input(i)) ||
          static_count(node.draft.graph[node.input(i)].type) <= kMostElements);
}

// A scale or a zero point: one number, or one for each entry of an axis of `x`.
ValueId parameter_along(Source& node, std::size_t i, const Shape& x, std::int64_t axis) {
  const Shape given = node.shape(i);
  if (given.empty() || given == Shape{1}) return single_input(node, i);
  require(given.size() == 1);
  const std::size_t along = axis_in(axis, std::ssize(x));
  Shape shape(x.size() - along, 1);
  shape[0] = given[0];
  const Term fits = equal(given[0], x[along]) || equal(given[0], 1);
  return node.reshape(node.checked(node.input(i), fits), shape);
}

// Operand `i` less its zero point, in a type that holds the difference.
ValueId centred_levels(Source& node, std::size_t i, std::size_t zero, ElementType element,
                       std::optional<std::int64_t> axis) {
  require_no_weight(node, i);
  const ValueId levels = converted(node, node.input(i), element);
  require(is_integer(type_of(node, node.input(i))) && bits_of(type_of(node, node.input(i))) <= 16);
  if (!node.has(zero)) return levels;
  require(type_of(node, node.input(zero)) == type_of(node, node.input(i)));
  const ValueId point =
      axis ? parameter_along(node, zero, node.shape(i), *axis) : single_input(node, zero);
  return node.add("Sub", {levels, converted(node, point, element)});
}

// The scale of a QuantizeLinear or a DequantizeLinear, whose zero point must be shaped alike.
ValueId linear_scale(Source& node) {
  require(node.integer("block_size", 0) == 0 && node.integer("precision", 0) == 0);
  require(type_of(node, node.input(1)) == ElementType::float32);
  require(node.opset() >= 13 || product(node.shape(1)) == Term(1));
  const ValueId scale = parameter_along(node, 1, node.shape(), node.integer("axis", 1));
  if (!node.has(2)) return scale;
  return node.checked(scale, equal(product(node.shape(1)), product(node.shape(2))));
}

Results dequantize(Source& node) {
  require(node.integer("output_dtype", 0) == 0);
  const ValueId levels = centred_levels(node, 0, 2, ElementType::float32, node.integer("axis", 1));
  return {node.add("Mul", {levels, linear_scale(node)})};
}

ValueId nearest_level(Source& node, ValueId steps, ValueId zero, ElementType to) {
  ValueId level = node.add("Round", {steps});
  if (zero != kAbsent)
    level = node.add("Add", {level, converted(node, zero, ElementType::float32)});
  const double levels = std::exp2(bits_of(to));
  const double least = to == ElementType::int8 || to == ElementType::int16 ? -levels / 2 : 0;
  const ValueId saturated = node.add(
      "Clip", {level}, {{"min", tensor::real(least)}, {"max", tensor::real(least + levels - 1)}});
  return converted(node, saturated, to);
}

Results quantize(Source& node) {
  require_no_weight(node, 0);
  const std::int64_t named = node.integer("output_dtype", 0);
  ElementType to = named != 0 ? static_cast<ElementType>(named) : ElementType::uint8;
  if (node.has(2)) to = type_of(node, node.input(2));
  require(is_integer(to) && bits_of(to) <= 16 && (named == 0 || named == static_cast<int>(to)));
  const ValueId steps = node.add("Div", {node.input(0), linear_scale(node)});
  if (!node.has(2)) return {nearest_level(node, steps, kAbsent, to)};
  const ValueId zero = parameter_along(node, 2, node.shape(), node.integer("axis", 1));
  return {nearest_level(node, steps, zero, to)};
}

// The second operand may have a zero point for each column.
ValueId product_of_levels(Source& node, std::size_t first_zero, ElementType element) {
  require(node.shape(1).size() == 2 || !node.has(first_zero + 1) ||
          product(node.shape(first_zero + 1)) == Term(1));
  return node.add("MatMul", {centred_levels(node, 0, first_zero, element, std::nullopt),
                             centred_levels(node, 1, first_zero + 1, element, -1)});
}

Results matmul_integer(Source& node) { return {product_of_levels(node, 2, ElementType::int32)}; }

// Conv is modelled for floats, and a double holds every sum.
Results conv_integer(Source& node) {
  const Results operands = {centred_levels(node, 0, 2, ElementType::float64, std::nullopt),
                            centred_levels(node, 1, 3, ElementType::float64, std::nullopt)};
  node.op.type = "Conv";
  node.inputs = operands;
  return {converted(node, windowed(node)[0], ElementType::int32)};
}

// QLinearConv and QLinearMatMul: each operand and the result has a scale and a zero point.
Results quantized_product(Source& node) {
  constexpr ElementType kFloat = ElementType::float32;
  const bool is_conv = node.op.type == "QLinearConv";
  const std::int64_t axis = is_conv ? 0 : -1;
  require(type_of(node, node.input(1)) == kFloat && (is_conv || node.shape(3).size() == 2));
  // Kernels want the filters' zero points all equal.
  require(!is_conv || product(node.shape(5)) == Term(1));
  const ValueId input_scale = single_input(node, 1);
  const ValueId weight_scale = parameter_along(node, 4, node.shape(3), axis);
  Results operands = {
      node.add("Mul", {centred_levels(node, 0, 2, kFloat, std::nullopt), input_scale}),
      node.add("Mul", {centred_levels(node, 3, 5, kFloat, axis), weight_scale})};
  if (node.has(8)) {
    const ValueId bias = converted(node, shaped_input(node, 8, {node.shape(3)[0]}), kFloat);
    operands.push_back(node.add("Mul", {bias, node.add("Mul", {input_scale, node.input(4)})}));
  }
  Source linear = node;
  linear.op.type = is_conv ? "Conv" : "MatMul";
  linear.inputs = operands;
  const ValueId real_result = (is_conv ? windowed(linear) : as_in_table(linear))[0];
  node.exact = linear.exact;
  return {nearest_level(node, node.add("Div", {real_result, single_input(node, 6)}),
                        single_input(node, 7), type_of(node, node.input(7)))};
}

}  // namespace

Results matmul_integer_to_float(Source& node) {
  require_signature(node, 7, {});
  require(node.shape(1).size() == 2 && type_of(node, node.input(2)) == ElementType::float32);
  for (const std::size_t i : {0, 1}) {
    const ElementType type = type_of(node, node.input(i));
    require(type == ElementType::int8 || type == ElementType::uint8);
  }
  const ValueId sums =
      converted(node, product_of_levels(node, 4, ElementType::int32), ElementType::float32);
  const ValueId scale =
      node.add("Mul", {single_input(node, 2), parameter_along(node, 3, node.shape(1), -1)});
  const ValueId scaled = node.add("Mul", {sums, scale});
  if (!node.has(6)) return {scaled};
  return {node.add("Add", {scaled, shaped_input(node, 6, {node.shape(1)[1]})})};
}

Translator quantized_composer(const std::string& type) {
  static const std::map<std::string_view, Translator> kComposers = {
      {"ConvInteger", conv_integer},        {"DequantizeLinear", dequantize},
      {"MatMulInteger", matmul_integer},    {"QLinearConv", quantized_product},
      {"QLinearMatMul", quantized_product}, {"QuantizeLinear", quantize}};
  const auto found = kComposers.find(type);
  return found != kComposers.end() ? found->second : nullptr;
}

}  // namespace onnxsat::frontend::translation
