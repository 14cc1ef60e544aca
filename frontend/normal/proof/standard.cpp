// Standard operators that have no function body, and forms that the table's entry does not cover.

#include <map>

#include "frontend/normal/proof/composing.h"

namespace onnxsat::frontend::translation {
namespace {

using tensor::table_index;

Results clip_by_operands(Source& node) {
  require(node.op.attributes.empty());
  ValueId x = node.add("Identity", {node.input(0)});
  if (node.has(1)) x = node.add("Max", {x, single_input(node, 1)});
  if (node.has(2)) x = node.add("Min", {x, single_input(node, 2)});
  return {x};
}

Results integer_relu(Source& node) {
  return {node.add("Max", {node.input(0), scalar_like(node, node.input(0), 0)})};
}

// ONNX's own body needs a Where.
Results scaled_elu(Source& node) {
  const Term alpha = real_or(node, "alpha", 1.67326319217681884765625F);
  const Term gamma = real_or(node, "gamma", 1.05070102214813232421875F);
  const ValueId elu = node.add("Elu", {node.input(0)}, {{"alpha", alpha}});
  return {node.add("Mul", {elu, scalar_like(node, elu, required(gamma.as_real()))})};
}

// ONNX Runtime takes other powers of integers in double precision.
Results other_power(Source& node) {
  const ValueId x = node.input(0);
  if (is_float(node.element())) {
    require(fits_in(type_of(node, node.input(1)), node.element()));
    return {node.add("Pow", {x, converted(node, node.input(1), node.element())})};
  }
  const double exponent = node.number("", 1, 0);
  require((exponent == 2 || exponent == 3) && node.shape(1).size() <= node.shape().size());
  const ValueId square = node.add("Mul", {x, x});
  return {exponent == 2 ? square : node.add("Mul", {square, x})};
}

Results mean_of_operands(Source& node) {
  require(!std::ranges::contains(node.inputs, kAbsent));
  const ValueId total = node.add("Sum", {node.inputs.begin(), node.inputs.end()});
  return {
      node.add("Div", {total, scalar_like(node, total, static_cast<double>(node.inputs.size()))})};
}

Results bit_shift(Source& node) {
  const double places = node.number("", 1, 0);
  const std::string direction = node.op.text("direction");
  require(places >= 0 && places < bits_of(node.element()));
  require(direction == "LEFT" || direction == "RIGHT");
  const ValueId factor = scalar_like(node, node.input(0), std::exp2(places));
  return {node.add(direction == "LEFT" ? "Mul" : "Div",
                   {node.input(0), node.reshape(factor, node.shape(1))})};
}

// Reductions

Results integer_reduction(Source& node) {
  require(!is_float(node.element()));
  Terms axes = node.list("axes", 1).value_or(Terms{});
  require(!axes.empty() || node.integer("noop_with_empty_axes", 0) == 0);
  axes = ascending_axes(axes.empty() ? first_axes(node.rank()) : axes, node.rank());
  const std::vector<Attribute> attributes = {{"axes", axes},
                                             {"keepdims", Term(node.integer("keepdims", 1))}};
  const std::string& type = node.op.type;
  const ValueId x = node.input(0);
  if (type == "ReduceMax" || type == "ReduceMin") {
    const ValueId numbers = is_integer(node.element()) ? x : converted(node, x, ElementType::uint8);
    return {converted(node, node.add("Integer" + type, {numbers}, attributes), node.element())};
  }
  if (type == "ReduceMean") {
    Term count = 1;
    for (const std::size_t axis : axes_in(axes, node.rank())) count = count * node.shape()[axis];
    return {node.add("Div", {node.add("ReduceSum", {x}, attributes),
                             formula_table(node, node.element(), {}, count)})};
  }
  const ValueId each = type == "ReduceL1" ? node.add("Abs", {x}) : node.add("Mul", {x, x});
  return {node.add("ReduceSum", {each}, attributes)};
}

std::string norm_of_order(const Source& node) {
  const std::int64_t order = node.integer("p", 2);
  require(order == 1 || order == 2);
  return order == 1 ? "ReduceL1" : "ReduceL2";
}

Results global_pool(Source& node) {
  require(node.rank() >= 3);
  Terms axes = first_axes(node.rank());
  axes.erase(axes.begin(), axes.begin() + 2);
  const std::string type = node.op.type == "GlobalMaxPool" ? "ReduceMax" : norm_of_order(node);
  return {node.add(type, {node.input(0)}, {{"axes", axes}})};
}

// Zeros add nothing to a norm, so it follows from a mean that counts the padding.
Results lp_pool(Source& node) {
  require(node.integer("ceil_mode", 0) == 0);
  const bool squares = norm_of_order(node) == "ReduceL2";
  const ValueId x = node.input(0);
  const Results powers = {squares ? node.add("Mul", {x, x}) : node.add("Abs", {x})};
  node.inputs = powers;
  node.op.type = "AveragePool";
  node.drop_attribute("p");
  node.op.set("count_include_pad", Term(1));
  const ValueId cells =
      formula_table(node, node.element(), {}, product(node.op.terms("kernel_shape")));
  const ValueId total = node.add("Mul", {windowed(node)[0], cells});
  return {squares ? node.add("Sqrt", {total}) : total};
}

Results max_pool_of_bytes(Source& node) {
  const ElementType element = node.element();
  require(is_integer(element));
  const Results operands = {converted(node, node.input(0), ElementType::float32)};
  node.inputs = operands;
  return {converted(node, windowed(node)[0], element)};
}

// Its pads make the result a stride's multiple of the input. Runtimes differ where none can.
Results same_conv_transpose(Source& node) {
  const std::string mode = node.text("auto_pad", "");
  const Shape weights = node.shape(1);
  require((mode == "SAME_UPPER" || mode == "SAME_LOWER") && weights.size() > 2);
  const std::size_t count = weights.size() - 2;
  Terms pads(2 * count, 0);
  for (std::size_t i = 0; i < count; ++i) {
    const auto entry = [&](std::string_view name, Term fallback) {
      if (node.op.find(name) == nullptr) return fallback;
      require(node.op.terms(name).size() == count);
      return node.op.terms(name)[i];
    };
    const Term total = (weights[i + 2] - 1) * entry("dilations", 1) + 1 +
                       entry("output_padding", 0) - entry("strides", 1);
    require(total.bounds().least >= 0);
    pads[i] = mode == "SAME_UPPER" ? floor_div(total, 2) : total - floor_div(total, 2);
    pads[count + i] = total - pads[i];
  }
  node.drop_attribute("auto_pad");
  node.op.set("pads", pads);
  return windowed(node);
}

Results lp_normalization(Source& node) {
  const ValueId x = node.input(0);
  const Terms axes = ascending_axes({node.integer("axis", -1)}, node.rank());
  const ValueId norm = node.add(norm_of_order(node), {x}, {{"axes", axes}});
  const ValueId zero = scalar_like(node, x, 0);
  return {node.add("Where", {node.add("Equal", {norm, zero}), zero, node.add("Div", {x, norm})})};
}

Results cumulative_sum(Source& node) {
  const Terms axis = required(node.draft.elements(node.input(1)));
  require(axis.size() == 1 && node.shape(1).size() <= 1);
  node.op.set("axis", axis[0]);
  node.op.type = "RunningSum";
  node.inputs = node.inputs.first(1);
  return as_in_table(node);
}

Results hardmax(Source& node) {
  require(node.opset() >= 13);
  const std::size_t axis = axis_in(node.integer("axis", -1), node.rank());
  const ValueId best = node.add("ArgMax", {node.input(0)}, {{"axis", term_of(axis)}});
  const ValueId places =
      formula_table(node, ElementType::int64, node.shape(), table_index(static_cast<int>(axis)));
  return {converted(node, node.add("Equal", {places, best}), node.element())};
}

// The mean, and the inverse of the deviation.
Results layer_statistics(Source& node, ValueId x, std::size_t first_axis, Term epsilon) {
  Terms axes = first_axes(std::ssize(sizes_of(node, x)));
  axes.erase(axes.begin(), axes.begin() + static_cast<std::ptrdiff_t>(first_axis));
  const ValueId mean = node.add("ReduceMean", {x}, {{"axes", axes}});
  const ValueId centred = node.add("Sub", {x, mean});
  const ValueId variance =
      node.add("ReduceMean", {node.add("Mul", {centred, centred})}, {{"axes", axes}});
  const ValueId padded =
      node.add("Add", {variance, scalar_like(node, x, required(epsilon.as_real()))});
  return {mean, node.add("Reciprocal", {node.add("Sqrt", {padded})})};
}

Results layer_normalization_with_statistics(Source& node) {
  require(node.element() == ElementType::float32);
  Results results = as_in_table(node);
  const std::size_t axis = axis_in(node.integer("axis", -1), node.rank());
  results.append_range(
      layer_statistics(node, node.input(0), axis, real_or(node, "epsilon", 1e-5F)));
  results.resize(std::min(results.size(), node.used.size()));
  return results;
}

// Patterns

Results triangle(Source& node) {
  require(node.rank() >= 2 && (!node.has(1) || node.shape(1).size() <= 1));
  const Terms shift = node.list("k", 1).value_or(Terms{0});
  require(shift.size() == 1);
  const Shape shape = node.shape();
  const Term diagonal = table_index(1) - table_index(0);
  const Term kept =
      node.integer("upper", 1) != 0 ? at_most(shift[0], diagonal) : at_most(diagonal, shift[0]);
  const ValueId mask =
      formula_table(node, ElementType::boolean, {shape.end() - 2, shape.end()}, kept);
  return {node.add("Where", {mask, node.input(0), scalar_like(node, node.input(0), 0)})};
}

Results eye_like(Source& node) {
  const std::int64_t type = node.integer("dtype", static_cast<int>(node.element()));
  require(node.rank() == 2 && type > 0 && type <= UINT8_MAX);
  return {formula_table(node, static_cast<ElementType>(type), node.shape(),
                        equal(table_index(1) - table_index(0), node.integer("k", 0)))};
}

Results one_hot(Source& node) {
  const Terms depth = required(node.draft.elements(node.input(1)));
  require(node.opset() >= 11 && depth.size() == 1 && node.shape(1).size() <= 1);
  require(fits_in(node.element(), ElementType::int64));
  const std::size_t axis = axis_in(node.integer("axis", -1), node.rank() + 1);
  Shape widened = node.shape();
  widened.insert(widened.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  const ValueId indices = node.reshape(converted(node, node.input(0), ElementType::int64), widened);
  Shape along(widened.size(), 1);
  along[axis] = depth[0];
  const auto is_place = [&](Term offset) {
    const Term place = table_index(static_cast<int>(axis)) + offset;
    return node.add("Equal", {indices, formula_table(node, ElementType::int64, along, place)});
  };
  const ValueId values = node.checked(shaped_input(node, 2, {2}), at_most(1, depth[0]));
  return {node.add("Where", {node.add("Or", {is_place(0), is_place(-depth[0])}),
                             sliced(node, values, 0, 1, 1), sliced(node, values, 0, 0, 1)})};
}

// Scatters

Results scatter_along(Source& node) {
  node.op.type = node.op.type == "Scatter" ? "ScatterElements" : "ScatterAlong";
  return as_in_table(node);
}

Results scatter_at(Source& node) {
  const Shape indices = node.shape(1);
  const Shape given = node.shape(2);
  require(!indices.empty() && given.size() + 1 >= indices.size());
  const auto places = std::span(indices).first(indices.size() - 1);
  Shape slices = {product(places)};
  slices.append_range(std::span(given).subspan(places.size()));
  const ValueId updates =
      node.checked(node.input(2), all_equal(std::span(given).first(places.size()), places));
  const Results operands = {node.input(0), node.reshape(node.input(1), {slices[0], indices.back()}),
                            node.reshape(updates, slices)};
  node.inputs = operands;
  const bool is_plain_form = indices.back() == Term(1) && node.text("reduction", "none") == "none";
  if (!is_plain_form) node.op.type = "ScatterAt";
  return as_in_table(node);
}

Translator composer_named(const std::string& type) {
  static const std::map<std::string_view, Translator> kComposers = {
      {"Attention", standard_attention},
      {"BitShift", bit_shift},
      {"Clip", clip_by_operands},
      {"ConvTranspose", same_conv_transpose},
      {"CumSum", cumulative_sum},
      {"Einsum", any_einsum},
      {"EyeLike", eye_like},
      {"GlobalLpPool", global_pool},
      {"GlobalMaxPool", global_pool},
      {"Hardmax", hardmax},
      {"LayerNormalization", layer_normalization_with_statistics},
      {"LpNormalization", lp_normalization},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool_of_bytes},
      {"Mean", mean_of_operands},
      {"OneHot", one_hot},
      {"Pow", other_power},
      {"ReduceL1", integer_reduction},
      {"ReduceMax", integer_reduction},
      {"ReduceMean", integer_reduction},
      {"ReduceMin", integer_reduction},
      {"ReduceSumSquare", integer_reduction},
      {"Relu", integer_relu},
      {"RotaryEmbedding", standard_rotary_embedding},
      {"Scatter", scatter_along},
      {"ScatterElements", scatter_along},
      {"ScatterND", scatter_at},
      {"Selu", scaled_elu},
      {"Trilu", triangle},
  };
  if (const auto found = kComposers.find(type); found != kComposers.end()) return found->second;
  if (const Translator found = steered_composer(type)) return found;
  return quantized_composer(type);
}

}  // namespace

Translator standard_composer(const Source& node) {
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (node.has(i) &&
        !accepts_element(node.op.type, node.opset(), i, type_of(node, node.input(i))))
      return nullptr;
  }
  return composer_named(node.op.type);
}

}  // namespace onnxsat::frontend::translation
