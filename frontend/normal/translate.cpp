// From one node in ONNX's spelling to modelled nodes. An operator of the table with the same name
// and attributes needs no code here. Each of the others has a function, which gives up by throwing
// as soon as something that it needs is unknown or unusual; the node then stays opaque.

#include "frontend/normal/translate.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string_view>

#include "io/error.h"
#include "tensor/operator.h"

namespace onnxsat::frontend {
namespace {

using tensor::Attribute;
using tensor::AttributeKind;
using tensor::ElementType;
using tensor::kAbsent;
using tensor::Op;
using tensor::Shape;
using tensor::Tensor;
using tensor::Term;
using tensor::Terms;
using tensor::ValueId;
using Integers = std::vector<std::int64_t>;
using Results = std::vector<ValueId>;

void require(bool condition) {
  if (!condition) throw Error("", "the node has no exact normal form");
}

template <typename T>
T required(std::optional<T> value) {
  require(value.has_value());
  return std::move(value).value();
}

// The node that is being translated.
struct Source {
  Draft& draft;
  Op op;
  std::span<const ValueId> inputs;
  const std::vector<bool>& used;
  bool exact = true;

  [[nodiscard]] int opset() const { return draft.shared.opset; }
  [[nodiscard]] bool for_proof() const { return draft.shared.options.exact_empty; }
  [[nodiscard]] bool has(std::size_t i) const { return i < inputs.size() && inputs[i] != kAbsent; }
  [[nodiscard]] ValueId input(std::size_t i) const {
    require(has(i));
    return inputs[i];
  }
  [[nodiscard]] Shape shape(std::size_t i = 0) const {
    return required(draft.graph[input(i)].type.shape);
  }
  [[nodiscard]] std::int64_t rank() const { return std::ssize(shape()); }
  [[nodiscard]] ElementType element() const { return draft.graph[input(0)].type.element; }
  [[nodiscard]] Tensor data(std::size_t i) const { return required(draft.data(input(i))); }

  [[nodiscard]] std::int64_t integer(std::string_view name, std::int64_t fallback) const {
    return op.find(name) != nullptr ? op.integer(name) : fallback;
  }
  [[nodiscard]] std::string text(std::string_view name, const char* fallback) const {
    return op.find(name) != nullptr ? op.text(name) : fallback;
  }
  // What is an attribute in old opsets and an input in new ones. Nothing if it is left out.
  [[nodiscard]] std::optional<Terms> list(std::string_view name, std::size_t i) const {
    if (op.find(name) != nullptr) return op.terms(name);
    if (!has(i)) return std::nullopt;
    return required(draft.elements(inputs[i]));
  }
  // The same for a number.
  [[nodiscard]] double number(std::string_view name, std::size_t i, double fallback) const {
    if (op.find(name) != nullptr) return op.number(name);
    if (!has(i)) return fallback;
    const Tensor constant = data(i);
    require(constant.count() == 1 && is_plain(constant.element()));
    const double value = tensor::to_double(constant.at(0));
    require(!std::isnan(value) && (is_float(constant.element()) || std::abs(value) < 0x1p53));
    require(constant.element() != ElementType::uint64 || value >= 0);
    return value;
  }

  ValueId add(std::string_view type, Results operands, std::vector<Attribute> attributes = {}) {
    return draft.graph.add(type, std::move(operands), std::move(attributes));
  }
  ValueId reshape(ValueId value, Shape sizes) {
    return add("Reshape", {value}, {{"shape", std::move(sizes)}});
  }
  void drop_attribute(std::string_view name) {
    std::erase_if(op.attributes, [&](const Attribute& each) { return each.name == name; });
  }
};

std::size_t axis_in(std::int64_t axis, std::int64_t rank) {
  require(-rank <= axis && axis < rank);
  return static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
}

std::vector<std::size_t> axes_in(const Terms& axes, std::int64_t rank) {
  std::vector<std::size_t> result;
  for (const Term axis : axes) {
    const std::size_t position = axis_in(required(axis.as_integer()), rank);
    require(!std::ranges::contains(result, position));
    result.push_back(position);
  }
  return result;
}

Term term_of(std::size_t number) { return static_cast<std::int64_t>(number); }

Terms first_axes(std::int64_t count) {
  Terms result;
  for (std::int64_t axis = 0; axis < count; ++axis) result.emplace_back(axis);
  return result;
}

Terms ascending_axes(const Terms& axes, std::int64_t rank) {
  auto positions = axes_in(axes, rank);
  std::ranges::sort(positions);
  Terms result;
  for (const std::size_t position : positions) result.push_back(term_of(position));
  return result;
}

// Attributes that the table lacks, because they change nothing for the nodes that it models.
bool is_idle(const Source& node, const Attribute& attribute) {
  const std::string& name = attribute.name;
  if (name == "momentum" || name == "storage_order") return true;
  if (name == "reduction") return node.op.text(name) == "none";
  if (name == "saturate" || name == "round_mode") return true;
  if (name == "stash_type" || name == "spatial") return node.op.integer(name) == 1;
  return name == "training_mode" && node.op.integer(name) == 0;
}

tensor::AttributeValue normal_value(const Source& node, const tensor::AttributeSpec& spec) {
  const Op& op = node.op;
  switch (spec.kind) {
    case AttributeKind::axis:
      return term_of(axis_in(op.integer(spec.name), node.rank()));
    case AttributeKind::axes:
      return ascending_axes(op.terms(spec.name), node.rank());
    case AttributeKind::flag:
      require(op.integer(spec.name) == 0 || op.integer(spec.name) == 1);
      return op.term(spec.name);
    case AttributeKind::choice:
      require(std::ranges::contains(spec.choices, op.text(spec.name)));
      return op.text(spec.name);
    case AttributeKind::element_type:
    case AttributeKind::size:
    case AttributeKind::integer:
      return Term(op.integer(spec.name));
    case AttributeKind::real:
      require(std::isfinite(op.number(spec.name)));
      return tensor::real(op.number(spec.name));
    default:
      return op.terms(spec.name);
  }
}

Results as_in_table(Source& node) {
  const tensor::Operator* definition = tensor::find_operator(node.op.type);
  require(definition != nullptr);
  std::vector<Attribute> attributes;
  for (const Attribute& attribute : node.op.attributes) {
    if (const auto* spec = definition->attribute(attribute.name)) {
      attributes.push_back({attribute.name, normal_value(node, *spec)});
    } else {
      require(is_idle(node, attribute));
    }
  }
  Results operands(node.inputs.begin(), node.inputs.end());
  while (!operands.empty() && operands.back() == kAbsent) operands.pop_back();
  require(!std::ranges::contains(operands, kAbsent));
  return {node.add(node.op.type, std::move(operands), std::move(attributes))};
}

// Shapes

Results reshape(Source& node) {
  const Shape before = node.shape();
  Shape sizes = required(node.list("shape", 1));
  const bool zero_copies = node.integer("allowzero", 0) == 0;
  std::optional<std::size_t> inferred;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == Term(-1)) {
      require(!inferred);
      inferred = i;
    } else if (sizes[i] == Term(0) && zero_copies) {
      require(i < before.size());
      sizes[i] = before[i];
    } else if (!is_nonnegative(sizes[i], node.draft.shared.sizes)) {
      // A choice may well be one between a size and -1.
      require(!node.for_proof() && sizes[i].kind() != tensor::TermKind::ite);
      require(!sizes[i].as_integer());
    } else if (node.for_proof() && zero_copies) {
      sizes[i] = ite(equal(sizes[i], 0), i < before.size() ? before[i] : Term(-1), sizes[i]);
    }
  }
  if (inferred) {
    sizes[*inferred] = 1;
    require(!std::ranges::contains(sizes, Term(0)));
    const Term rest = quotient(before, sizes);
    sizes[*inferred] = node.for_proof() ? ite(equal(product(sizes), 0), -1, rest) : rest;
  }
  const ValueId result = node.reshape(node.input(0), sizes);
  if (inferred && !sizes[*inferred].as_integer() && !node.for_proof()) {
    node.draft.graph.nodes.back().spelling = spelling_with_inferred(sizes, *inferred);
  }
  return {result};
}

Shape flattened(const Shape& shape, std::size_t axis) {
  const std::span<const Term> sizes = shape;
  return {product(sizes.first(axis)), product(sizes.subspan(axis))};
}

Results flatten(Source& node) {
  const std::int64_t axis = node.integer("axis", 1);
  const std::size_t cut = axis == node.rank() ? node.shape().size() : axis_in(axis, node.rank());
  return {node.reshape(node.input(0), flattened(node.shape(), cut))};
}

Results squeeze(Source& node) {
  const Shape before = node.shape();
  const auto given = node.list("axes", 1);
  // Runtimes disagree on an empty list.
  require(!given || !given->empty());
  const auto axes = axes_in(given.value_or(Terms{}), node.rank());
  Shape sizes;
  for (std::size_t axis = 0; axis < before.size(); ++axis) {
    const Term is_one = equal(before[axis], 1);
    require(given || is_one.is_true() || is_one.is_false());
    const bool dropped = given ? std::ranges::contains(axes, axis) : is_one.is_true();
    require(!dropped || !is_one.is_false());
    if (!dropped) sizes.push_back(before[axis]);
  }
  return {node.reshape(node.input(0), sizes)};
}

Results unsqueeze(Source& node) {
  Shape sizes = node.shape();
  const Terms axes = required(node.list("axes", 1));
  for (const Term axis : ascending_axes(axes, node.rank() + std::ssize(axes))) {
    sizes.insert(sizes.begin() + required(axis.as_integer()), 1);
  }
  return {node.reshape(node.input(0), sizes)};
}

ValueId add_slice(Source& node, ValueId value, std::size_t axis, Term start, Term count,
                  Term step) {
  return node.add("Slice", {value},
                  {{"axis", term_of(axis)}, {"start", start}, {"count", count}, {"step", step}});
}

Results slice(Source& node) {
  const Shape shape = node.shape();
  const Terms starts = required(node.list("starts", 1));
  const Terms ends = required(node.list("ends", 2));
  const Terms given_axes = node.list("axes", 3).value_or(first_axes(std::ssize(starts)));
  const auto axes = axes_in(given_axes, node.rank());
  const Integers steps =
      required(to_integers(node.list("steps", 4).value_or(Terms(starts.size(), 1))));
  require(!starts.empty() && ends.size() == starts.size());
  require(axes.size() == starts.size() && steps.size() == starts.size());
  const KnownSizes& known = node.draft.shared.sizes;
  ValueId result = node.input(0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    require(steps[i] != 0 && -INT32_MAX < steps[i] && steps[i] < INT32_MAX);
    // Going backwards to the largest index, ONNX Runtime takes everything and ONNX nothing.
    require(steps[i] > 0 || ends[i].bounds().least < INT32_MAX);
    const Term start = slice_start(shape[axes[i]], starts[i], steps[i], known);
    const Term count = slice_count(shape[axes[i]], start, ends[i], steps[i], known);
    result = add_slice(node, result, axes[i], start, count, steps[i]);
  }
  return {result};
}

Results split(Source& node) {
  const std::size_t axis = axis_in(node.integer("axis", 0), node.rank());
  const Term size = node.shape()[axis];
  const auto parts = std::ssize(node.used);
  require(parts > 0 && node.integer("num_outputs", parts) == parts);
  const Terms counts = node.list("split", 1).value_or(equal_parts(size, parts, node.opset()));
  const Term fits = equal(add(counts), size);
  require(std::ssize(counts) == parts && !fits.is_false());
  Results results;
  Term start = 0;
  for (const Term count : counts) {
    const Term checked = node.for_proof() ? ite(fits, count, -1) : count;
    results.push_back(add_slice(node, node.input(0), axis, start, checked, 1));
    start = start + count;
  }
  return results;
}

Results expand(Source& node) {
  Shape before = node.shape();
  Shape sizes = required(node.list("shape", 1));
  const std::size_t rank = std::max(before.size(), sizes.size());
  before.insert(before.begin(), rank - before.size(), 1);
  sizes.insert(sizes.begin(), rank - sizes.size(), 1);
  for (std::size_t i = 0; i < rank; ++i) {
    require(sizes[i].bounds().greatest >= 0);
    require(!(equal(before[i], sizes[i]) || equal(before[i], 1) || equal(sizes[i], 1)).is_false());
    sizes[i] = node.for_proof() ? ite(equal(sizes[i], 1), before[i], sizes[i])
                                : broadcast(before[i], sizes[i]);
  }
  return {node.add("Expand", {node.input(0)}, {{"shape", sizes}})};
}

Results constant_of_shape(Source& node) {
  Tensor value = Tensor::scalar(ElementType::float32, 0.0);
  if (const auto* given = node.op.find("value")) {
    require(std::holds_alternative<Tensor>(*given));
    value = std::get<Tensor>(*given);
  }
  require(value.count() == 1 && is_plain(value.element()));
  const Shape sizes = required(node.list("shape", 0));
  const ValueId seed = node.draft.graph.add_constant(value.reshaped({}));
  return {node.add("Expand", {seed}, {{"shape", sizes}})};
}

Results tile(Source& node) {
  return {node.add("Tile", {node.input(0)}, {{"repeats", required(node.list("repeats", 1))}})};
}

Results pad(Source& node) {
  const Terms given = required(node.list("pads", 1));
  const auto axes = axes_in(node.list("axes", 3).value_or(first_axes(node.rank())), node.rank());
  require(given.size() == 2 * axes.size());
  const std::size_t rank = node.shape().size();
  Terms pads(2 * rank, 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    pads[axes[i]] = given[i];
    pads[rank + axes[i]] = given[axes.size() + i];
  }
  node.exact = node.text("mode", "constant") == "constant";
  const double value = node.number("value", 2, 0);
  require(!std::isnan(value));
  return {node.add("Pad", {node.input(0)}, {{"pads", pads}, {"value", tensor::real(value)}})};
}

// Whether a Resize by whole factors repeats each element.
bool repeats_elements(const Source& node) {
  if (node.text("mode", "nearest") != "nearest") return false;
  if (node.opset() < 11) return true;
  const std::string origin = node.text("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = node.text("nearest_mode", "round_prefer_floor");
  if (origin == "asymmetric" || origin == "tf_half_pixel_for_nn") return rounding == "floor";
  const bool centred = origin == "half_pixel" || origin == "pytorch_half_pixel";
  return centred && rounding.starts_with("round_") && node.integer("antialias", 0) == 0;
}

std::vector<std::size_t> resized_axes(const Source& node) {
  const bool given = node.op.find("axes") != nullptr;
  return axes_in(given ? node.op.terms("axes") : first_axes(node.rank()), node.rank());
}

Shape resized_shape(const Source& node) {
  require(node.text("keep_aspect_ratio_policy", "stretch") == "stretch");
  const Terms sizes = required(node.draft.elements(node.input(3)));
  const auto axes = resized_axes(node);
  require(sizes.size() == axes.size());
  Shape shape = node.shape();
  for (std::size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  return shape;
}

std::vector<double> given_scales(const Source& node) {
  if (const auto* attribute = node.op.find("scales")) {
    const auto* floats = std::get_if<std::vector<float>>(attribute);
    require(floats != nullptr);
    return {floats->begin(), floats->end()};
  }
  const Tensor data = node.data(node.opset() < 11 ? 1 : 2);
  require(is_float(data.element()) && data.count() <= node.rank());
  std::vector<double> scales;
  for (std::int64_t i = 0; i < data.count(); ++i) scales.push_back(tensor::to_double(data.at(i)));
  return scales;
}

Results resize(Source& node) {
  require(node.text("coordinate_transformation_mode", "") != "tf_crop_and_resize");
  const Shape before = node.shape();
  Terms scales(before.size(), 1);
  if (node.has(3)) {
    const Shape after = resized_shape(node);
    for (std::size_t i = 0; i < after.size(); ++i) {
      require(before[i] != Term(0));
      scales[i] = quotient({after[i]}, {before[i]});
      require(scales[i].as_integer() >= 1 && scales[i] * before[i] == after[i]);
    }
  } else {
    const std::vector<double> given = given_scales(node);
    const auto axes = resized_axes(node);
    require(given.size() == axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i) {
      require(given[i] >= 1 && given[i] <= 1024 && given[i] == std::floor(given[i]));
      scales[axes[i]] = static_cast<std::int64_t>(given[i]);
    }
  }
  node.exact = repeats_elements(node);
  return {node.add("Upsample", {node.input(0)}, {{"scales", scales}})};
}

Results range(Source& node) {
  const auto scalar = [&](std::size_t i) {
    const Terms elements = required(node.draft.elements(node.input(i)));
    require(elements.size() == 1 && elements[0].sort() == tensor::Sort::integer);
    require(elements[0].as_integer().value_or(0) > -tensor::kSizeBound);
    require(elements[0].as_integer().value_or(0) < tensor::kSizeBound);
    return elements[0];
  };
  const Term start = scalar(0);
  const std::int64_t step = required(scalar(2).as_integer());
  require(step != 0);
  const Term distance = step > 0 ? scalar(1) - start : start - scalar(1);
  const bool forwards = is_nonnegative(distance, node.draft.shared.sizes);
  const Term count = ceil_div(forwards ? distance : max(distance, 0), std::abs(step));
  return {node.add("Range", {},
                   {{"type", Term(static_cast<int>(node.element()))},
                    {"start", start},
                    {"count", count},
                    {"step", Term(step)}})};
}

// Arithmetic

Results cast_like(Source& node) {
  const Term to = static_cast<int>(node.draft.graph[node.input(1)].type.element);
  return {node.add("Cast", {node.input(0)}, {{"to", to}})};
}

Results clip(Source& node) {
  const Term low = tensor::real(node.number("min", 1, -HUGE_VAL));
  const Term high = tensor::real(node.number("max", 2, HUGE_VAL));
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
  node.drop_attribute("noop_with_empty_axes");
  node.op.set("axes", axes);
  node.inputs = node.inputs.first(1);
  Results results = as_in_table(node);
  if (!node.for_proof() && axes[0].as_integer() < 0) {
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

// The default scale depends on the width of a head.
Results attention(Source& node) {
  require(node.rank() == 3 && node.op.integer("q_num_heads") > 0);
  if (node.op.find("scale") == nullptr) {
    const std::int64_t width =
        required(node.shape()[2].as_integer()) / node.op.integer("q_num_heads");
    node.op.set("scale", tensor::real(1 / std::sqrt(static_cast<float>(width))));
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

// Windows

Terms same_pads(Source& node, const Terms& kernel, bool more_at_end) {
  const Shape shape = node.shape();
  const std::size_t count = kernel.size();
  const auto each = [&](std::string_view name) {
    return node.op.find(name) != nullptr ? node.op.terms(name) : Terms(count, 1);
  };
  const Terms strides = each("strides");
  require(each("dilations") == Terms(count, 1) && strides.size() == count);
  require(shape.size() == count + 2 && node.op.type != "ConvTranspose");
  Terms pads(2 * count, 0);
  for (std::size_t i = 0; i < count; ++i) {
    require(strides[i].bounds().least >= 1);
    const Term size = shape[i + 2];
    const auto total =
        ((ceil_div(size, strides[i]) - 1) * strides[i] + kernel[i] - size).as_integer();
    // Runtimes shift the windows if two or more elements are to spare.
    if (!total || *total < -1) {
      node.exact = false;
      pads[i] = kernel[i] - 1;
    } else if (*total > 0) {
      pads[i] = more_at_end ? *total / 2 : *total - *total / 2;
      pads[count + i] = Term(*total) - pads[i];
    }
  }
  return pads;
}

Results windowed(Source& node) {
  Terms kernel;
  if (node.op.type.starts_with("Conv")) {
    const Shape weights = node.shape(1);
    require(weights.size() > 2);
    kernel.assign(weights.begin() + 2, weights.end());
    if (node.op.find("kernel_shape") != nullptr) {
      const Term agrees = all_equal(kernel, node.op.terms("kernel_shape"));
      require(node.for_proof() ? agrees.is_true() : !agrees.is_false());
      node.drop_attribute("kernel_shape");
    }
  } else {
    kernel = node.op.terms("kernel_shape");
  }
  const std::string mode = node.text("auto_pad", "NOTSET");
  node.drop_attribute("auto_pad");
  if (mode != "NOTSET" && !mode.empty()) {
    require(node.integer("ceil_mode", 0) == 0);
    require(mode == "VALID" || mode == "SAME_UPPER" || mode == "SAME_LOWER");
    node.drop_attribute("pads");
    if (mode != "VALID") node.op.set("pads", same_pads(node, kernel, mode == "SAME_UPPER"));
  }
  return as_in_table(node);
}

// ONNX Runtime's own operators stay opaque. This gives the type of the result, which ONNX cannot.
Results runtime_operator(Source& node) {
  node.exact = false;
  const std::string type = node.op.type;
  if (type == "FusedConv" || type == "FusedGemm") {
    std::erase_if(node.op.attributes,
                  [](const Attribute& each) { return each.name.starts_with("activation"); });
    node.op.type = type == "FusedConv" ? "Conv" : "Gemm";
    node.inputs = node.inputs.first(std::min<std::size_t>(node.inputs.size(), 3));
    return type == "FusedConv" ? windowed(node) : as_in_table(node);
  }
  Shape shape = node.shape();
  if (type == "MultiHeadAttention") {
    require(shape.size() == 3 && node.shape(2).size() == 3);
    shape[2] = node.shape(2)[2];
  } else {
    require(type == "RotaryEmbedding" || type.ends_with("Gelu"));
  }
  const ValueId seed = node.draft.graph.add_constant(Tensor::scalar(node.element(), 0.0));
  return {node.add("Expand", {seed}, {{"shape", shape}})};
}

using Translator = Results (*)(Source&);

// Null if the operator is not modelled.
Translator translator_of(const std::string& type) {
  static const std::map<std::string_view, Translator> kSpecial = {
      {"Attention", attention},
      {"BatchNormalization", batch_normalization},
      {"CastLike", cast_like},
      {"Clip", clip},
      {"ConstantOfShape", constant_of_shape},
      {"DequantizeLinear", quantizing},
      {"Dropout", dropout},
      {"Expand", expand},
      {"Flatten", flatten},
      {"LogSoftmax", softmax},
      {"Pad", pad},
      {"Pow", power},
      {"QuantizeLinear", quantizing},
      {"Range", range},
      {"Reshape", reshape},
      {"Resize", resize},
      {"Slice", slice},
      {"Softmax", softmax},
      {"Split", split},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Unsqueeze", unsqueeze},
      {"Upsample", resize},
  };
  if (const auto found = kSpecial.find(type); found != kSpecial.end()) return found->second;
  const tensor::Operator* definition = tensor::find_operator(type);
  if (definition == nullptr) return nullptr;
  if (type.starts_with("Reduce")) return reduce;
  return definition->attribute("strides") != nullptr ? windowed : as_in_table;
}

}  // namespace

Translation translate(Draft& draft, const Op& op, std::span<const ValueId> inputs,
                      const std::vector<bool>& used) {
  Translator translator = op.domain.empty() ? translator_of(op.type) : nullptr;
  if (op.domain == "com.microsoft") translator = runtime_operator;
  if (translator == nullptr || draft.shared.opset < 7 || op.captures != 0) return {};
  if (op.domain.empty() && since_version(op.type, draft.shared.opset) == 0) return {};
  for (const ValueId input : inputs) {
    if (input == kAbsent) continue;
    if (!is_plain(draft.graph[input].type.element) || !draft.graph[input].type.shape) return {};
  }
  Source node{draft, op, inputs, used};
  const std::size_t nodes_before = draft.graph.nodes.size();
  try {
    Results results = translator(node);
    require(results.size() <= used.size() && is_plain(draft.graph[results[0]].type.element));
    const auto others = used.begin() + std::ssize(results);
    return {std::move(results), node.exact && std::find(others, used.end(), true) == used.end()};
  } catch (const Error&) {
    draft.graph.nodes.resize(nodes_before);
    return {};
  }
}

std::optional<Shape> derive_shape(Draft& draft, const Op& op, std::span<const ValueId> inputs) {
  const std::vector<bool> none;
  const Source node{draft, op, inputs, none};
  try {
    if (op.is_opaque("Resize") && node.has(3)) return resized_shape(node);
    if (op.is_opaque("ConstantOfShape")) return draft.elements(node.input(0));
    if (!op.is_opaque("Reshape") || !node.has(1)) return std::nullopt;
    const std::int64_t rank = required(static_count(draft.graph[inputs[1]].type));
    require(rank <= 64);
    Shape shape = draft.elements(inputs[1]).value_or(Shape(static_cast<std::size_t>(rank), -1));
    for (Term& size : shape) {
      const bool computed = !size.as_integer() && !node.for_proof();
      const bool known =
          size.bounds().least > 0 || (computed && is_nonnegative(size, draft.shared.sizes));
      if (!known) size = draft.shared.fresh_size();
    }
    return shape;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace onnxsat::frontend
