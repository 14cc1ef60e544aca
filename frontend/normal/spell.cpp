// From one modelled node to ONNX's spelling. An operator that ONNX has under the same name, with
// the same attributes, needs no code here; the emitter checks its opset and its element types.

#include "frontend/normal/spell.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/normal/sizes.h"
#include "tensor/operator.h"

namespace onnxsat::frontend {
namespace {

using tensor::Attribute;
using tensor::AttributeKind;
using tensor::ElementType;
using tensor::kAbsent;
using tensor::Node;
using tensor::Shape;
using tensor::Tensor;
using tensor::Term;
using tensor::Terms;
using tensor::ValueId;
using Attributes = std::vector<Attribute>;
using Ids = std::vector<ValueId>;

// Attributes that came later than their operator.
struct LateAttribute {
  std::string_view type;
  std::string_view name;
  int opset;
};
constexpr std::array<LateAttribute, 5> kLateAttributes{{{"DepthToSpace", "mode", 11},
                                                        {"MaxPool", "ceil_mode", 10},
                                                        {"MaxPool", "dilations", 10},
                                                        {"AveragePool", "ceil_mode", 10},
                                                        {"AveragePool", "dilations", 19}}};

Shape shape_of(const Emitter& out, const Node& node, std::size_t operand = 0) {
  return out.graph[node.inputs.at(operand)].type.shape.value();
}

ElementType element_of(const Emitter& out, const Node& node) {
  return out.graph[node.inputs.at(0)].type.element;
}

double real_value(Emitter& out, const Node& node, std::string_view name) {
  const auto value = evaluate(node.op.term(name));
  if (!value) out.refuse(fmt::format("its attribute '{}' cannot be computed at run time", name));
  return tensor::to_double(value.value_or(0.0));
}

// ONNX's attributes are of single precision.
Term float_attribute(Emitter& out, const Node& node, std::string_view name) {
  const double value = real_value(out, node, name);
  const double rounded = tensor::to_double(convert(value, ElementType::float32));
  const bool in_range = std::isnormal(static_cast<float>(rounded));
  if (rounded != value && (!in_range || element_of(out, node) == ElementType::float64)) {
    out.refuse(fmt::format("its attribute '{}' cannot hold {}", name, value));
  }
  return tensor::real(rounded);
}

ValueId scalar_operand(Emitter& out, const Node& node, std::string_view name) {
  const double value = real_value(out, node, name);
  const auto exact = evaluate(node.op.term(name)).value_or(value);
  return out.constant(Tensor::scalar(element_of(out, node), exact));
}

bool is_too_new(const Emitter& out, const Node& node, std::string_view name) {
  return std::ranges::any_of(kLateAttributes, [&](const LateAttribute& late) {
    return late.type == node.op.type && late.name == name && out.opset() < late.opset;
  });
}

Attributes table_attributes(Emitter& out, const Node& node) {
  const auto rank = node.inputs.empty() ? 0 : static_cast<int>(shape_of(out, node).size());
  Attributes result;
  for (const tensor::AttributeSpec& spec : node.op.definition->attributes) {
    tensor::AttributeValue value = *node.op.find(spec.name);
    if (is_too_new(out, node, spec.name)) {
      if (value != default_value(spec, rank)) {
        out.refuse(fmt::format("its {} has no '{}'", node.op.type, spec.name));
      }
      continue;
    }
    if (spec.kind == AttributeKind::real) value = float_attribute(out, node, spec.name);
    // Runtimes fuse more readily around the default spelling of the last axis.
    const bool counts_from_end = spec.fallback == tensor::AttributeValue(Term(-1));
    if (spec.kind == AttributeKind::axis && counts_from_end && value == default_value(spec, rank)) {
      value = Term(-1);
    }
    const auto* term = std::get_if<Term>(&value);
    const auto* terms = std::get_if<Terms>(&value);
    if ((term != nullptr && term->kind() != tensor::TermKind::literal) ||
        (terms != nullptr && !to_integers(*terms))) {
      out.refuse(fmt::format("its attribute '{}' cannot be computed at run time", spec.name));
    }
    if (terms == nullptr || !terms->empty()) result.push_back({spec.name, std::move(value)});
  }
  return result;
}

void as_in_table(Emitter& out, const Node& node) {
  finish_node(out, node, node.op.type, node.inputs, table_attributes(out, node));
}

// For a list that is an attribute before `opset`, and then an input.
void finish_with_list(Emitter& out, const Node& node, std::string_view type, std::string name,
                      const Terms& list, int opset, Attributes attributes = {}) {
  Ids inputs = {node.inputs[0]};
  if (out.opset() >= opset) {
    inputs.push_back(out.list(list));
  } else {
    attributes.push_back({std::move(name), list});
  }
  finish_node(out, node, type, inputs, std::move(attributes));
}

// Reshape

// The axes to drop from `longer` to get `shorter`, where only sizes that may be 1 can go.
std::optional<Terms> dropped_axes(const Shape& longer, const Shape& shorter, bool surely_one) {
  Terms axes;
  std::size_t matched = 0;
  for (std::size_t axis = 0; axis < longer.size(); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else if (longer[axis] == Term(1) || (!surely_one && !longer[axis].as_integer())) {
      axes.emplace_back(static_cast<std::int64_t>(axis));
    } else {
      return std::nullopt;
    }
  }
  if (matched < shorter.size() || axes.empty()) return std::nullopt;
  return axes;
}

bool try_relative(Emitter& out, const Node& node, std::string_view type) {
  if (!out.allows(type)) return false;
  const Shape before = shape_of(out, node);
  const Shape& after = node.op.terms("shape");
  if (type == "Squeeze" || type == "Unsqueeze") {
    const auto axes = type == "Squeeze" ? dropped_axes(before, after, node.spelling != type)
                                        : dropped_axes(after, before, true);
    if (axes) finish_with_list(out, node, type, "axes", *axes, 13);
    return axes.has_value();
  }
  if (type != "Flatten" || after.size() != 2 || !out.supports(type, element_of(out, node))) {
    return false;
  }
  const std::span<const Term> sizes = before;
  for (std::size_t step = 1; step <= sizes.size() + 1; ++step) {
    // The usual axis, 1, is tried first.
    const std::size_t axis = step % (sizes.size() + 1);
    if (product(sizes.first(axis)) == after[0] && product(sizes.subspan(axis)) == after[1]) {
      finish_node(out, node, type, node.inputs, {{"axis", Term(static_cast<int>(axis))}});
      return true;
    }
  }
  return false;
}

// Puts -1 for the one entry that is not a number above 0, which is exact as the others are not 0.
bool infer_one(Shape& sizes, const Shape& true_sizes) {
  const auto may_be_zero = [](Term size) { return size.bounds().least < 1; };
  std::optional<std::size_t> inferred;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const bool copies = sizes[i] == Term(0) && true_sizes[i] != Term(0);
    if (copies ? !may_be_zero(true_sizes[i]) : sizes[i].as_integer() > 0) continue;
    if (inferred) return false;
    inferred = i;
  }
  if (inferred) sizes[*inferred] = -1;
  return true;
}

// A constant `shape` operand that means these sizes, with 0 for "as before".
std::optional<Shape> constant_target(const Shape& before, const Shape& after) {
  Shape sizes = after;
  bool complete = true;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i].as_integer().value_or(0) != 0) continue;
    const bool copies = i < before.size() && before[i] == sizes[i];
    if (copies) sizes[i] = 0;
    complete &= copies;
  }
  if (complete || infer_one(sizes, after)) return sizes;
  return std::nullopt;
}

// The entries that the node had in a file where a 0 copies. They mean its sizes there, which the
// sizes' own terms may not show. Nothing for any other node.
std::optional<Shape> entries_as_read(const Node& node, const Shape& before) {
  if (!node.spelling.starts_with("Reshape") || node.spelling == kReshapeWithZeros)
    return std::nullopt;
  const Shape& sizes = node.op.terms("shape");
  Shape entries = sizes;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const bool is_choice = i < before.size() && sizes[i].kind() == tensor::TermKind::ite;
    if (is_choice && sizes[i] == entry_or_copy(sizes[i].args()[2], before[i]))
      entries[i] = sizes[i].args()[2];
    if (node.spelling.ends_with(']') && node.spelling == spelling_with_inferred(sizes, i))
      entries[i] = -1;
  }
  return entries;
}

// With -1 for the size that is dearest to compute, if it is dear and no other can be 0.
std::optional<Shape> with_longest_inferred(Shape sizes) {
  const auto longest = std::ranges::max_element(sizes, {}, &Term::size);
  if (longest == sizes.end() || longest->size() <= kCheapTermSize / 2) return std::nullopt;
  *longest = 1;
  if (std::ranges::any_of(sizes, [](Term size) { return size.bounds().least < 1; }))
    return std::nullopt;
  *longest = -1;
  return sizes;
}

// Before `allowzero`, a size that may be 0 is inferred, or else has a 0 to copy.
void reshape_without_allowzero(Emitter& out, const Node& node) {
  const Shape before = shape_of(out, node);
  Shape after = node.op.terms("shape");
  const auto may_be_zero = [](Term size) { return size.bounds().least < 1; };
  bool is_misread = false;
  for (std::size_t i = 0; i < after.size(); ++i)
    is_misread |= may_be_zero(after[i]) && (i >= before.size() || before[i] != after[i]);
  ValueId source = node.inputs[0];
  if (is_misread && std::ranges::count_if(after, may_be_zero) == 1) {
    *std::ranges::find_if(after, may_be_zero) = -1;
  } else if (is_misread) {
    Terms column(after.size(), 1);
    Terms repeats = column;
    column[0] = -1;
    for (std::size_t i = 1; i < after.size(); ++i) repeats[i] = min(after[i], 1);
    source = out.add("Reshape", {source, out.list(column)}, {}, element_of(out, node));
    source = out.add("Tile", {source, out.list(repeats)}, {}, element_of(out, node));
  }
  finish_node(out, node, "Reshape", {source, out.list(after)});
}

void reshape(Emitter& out, const Node& node) {
  if (try_relative(out, node, node.spelling)) return;
  const Shape before = shape_of(out, node);
  const Shape& after = node.op.terms("shape");
  const auto as_read = entries_as_read(node, before);
  auto target = constant_target(before, after);
  if (!target && as_read) target = constant_target(before, *as_read);
  if (target && out.allows("Reshape"))
    return finish_node(out, node, "Reshape", {node.inputs[0], out.list(*target)});
  for (const std::string_view type : {"Unsqueeze", "Squeeze", "Flatten"}) {
    if (try_relative(out, node, type)) return;
  }
  if (as_read && (out.opset() < 14 || as_read != after))
    return finish_node(out, node, "Reshape", {node.inputs[0], out.list(*as_read)});
  if (const auto shorter = with_longest_inferred(after))
    return finish_node(out, node, "Reshape", {node.inputs[0], out.list(*shorter)});
  if (out.opset() < 14) return reshape_without_allowzero(out, node);
  finish_node(out, node, "Reshape", {node.inputs[0], out.list(after)}, {{"allowzero", Term(1)}});
}

// Other moves

void slice(Emitter& out, const Node& node) {
  const std::array chain = {&node};
  spell_slices(out, chain);
}

void expand(Emitter& out, const Node& node) {
  const Shape before = shape_of(out, node);
  Shape sizes = node.op.terms("shape");
  const auto& seed = out.graph[node.inputs[0]].data;
  if (node.spelling == "ConstantOfShape" && out.allows(node.spelling) && out.opset() >= 9 && seed &&
      seed->count() == 1 && !std::ranges::contains(out.graph.inputs, node.inputs[0]) &&
      (seed->element() != ElementType::bfloat16 || out.opset() >= 20)) {
    const Tensor value = seed->reshaped({1});
    finish_node(out, node, "ConstantOfShape", {out.list(sizes)}, {{"value", value}});
    return;
  }
  Shape relative = sizes;
  const std::size_t added = sizes.size() - std::min(sizes.size(), before.size());
  for (std::size_t i = added; i < sizes.size(); ++i) {
    if (!sizes[i].as_integer() && sizes[i] == before[i - added]) relative[i] = 1;
  }
  finish_node(out, node, "Expand", {node.inputs[0], out.list(relative)});
}

void tile(Emitter& out, const Node& node) {
  finish_node(out, node, "Tile", {node.inputs[0], out.list(node.op.terms("repeats"))});
}

void pad(Emitter& out, const Node& node) {
  if (shape_of(out, node).empty()) return finish_node(out, node, "Identity", node.inputs);
  if (out.opset() < 11) return as_in_table(out, node);
  Ids inputs = {node.inputs[0], out.list(node.op.terms("pads"))};
  const double value = real_value(out, node, "value");
  if (value != 0 || std::signbit(value)) inputs.push_back(scalar_operand(out, node, "value"));
  finish_node(out, node, "Pad", inputs, {{"mode", std::string("constant")}});
}

// Arithmetic

void cast(Emitter& out, const Node& node) {
  const auto to = static_cast<ElementType>(node.op.integer("to"));
  if (!out.supports("Cast", to)) out.refuse("its Cast does not give " + to_string(to));
  as_in_table(out, node);
}

void clip(Emitter& out, const Node& node) {
  Ids inputs = node.inputs;
  Attributes attributes;
  const double largest = absent_clip_bound(element_of(out, node), out.opset());
  for (const auto& [name, absent] : {std::pair("min", -largest), std::pair("max", largest)}) {
    const bool present = real_value(out, node, name) != absent;
    if (out.opset() >= 11) {
      inputs.push_back(present ? scalar_operand(out, node, name) : kAbsent);
    } else if (present) {
      attributes.push_back({name, float_attribute(out, node, name)});
    }
  }
  if (out.opset() < 11 && real_value(out, node, "min") > real_value(out, node, "max")) {
    out.refuse("its Clip needs bounds that are in order");
  }
  while (inputs.back() == kAbsent) inputs.pop_back();
  finish_node(out, node, "Clip", inputs, attributes);
}

void variadic(Emitter& out, const Node& node) {
  for (std::size_t i = 1; i < node.inputs.size() && out.opset() < 8; ++i) {
    if (shape_of(out, node, i) != shape_of(out, node)) {
      out.refuse(fmt::format("its {} does not broadcast", node.op.type));
    }
  }
  as_in_table(out, node);
}

void gelu(Emitter& out, const Node& node) {
  const ElementType element = element_of(out, node);
  const bool has_kernel = (element == ElementType::float32 || element == ElementType::float16) &&
                          (node.op.text("approximate") == "none" || !shape_of(out, node).empty());
  if (out.opset() >= 20 || !out.dialect.runtime_ops || !has_kernel) return as_in_table(out, node);
  const bool is_exact = node.op.text("approximate") == "none";
  out.append({{.type = is_exact ? "Gelu" : "FastGelu", .domain = "com.microsoft"},
              node.inputs,
              node.outputs,
              node.name,
              "",
              node.extras});
}

void reduce(Emitter& out, const Node& node) {
  Terms axes = node.op.terms("axes");
  const auto rank = std::ssize(shape_of(out, node));
  // ONNX Runtime needs negative axes to fuse a normalization of unknown rank, but misreads them on
  // an empty tensor. So they are written where the model had them, and nowhere else.
  Terms from_end = axes;
  for (Term& axis : from_end) axis = axis - rank;
  if (node.spelling == node.op.type + to_string(from_end)) axes = from_end;
  finish_with_list(out, node, node.op.type, "axes", axes, node.op.is("ReduceSum") ? 13 : 18,
                   {{"keepdims", node.op.term("keepdims")}});
}

// Before opset 13 it spans all the axes from `axis` on.
void softmax(Emitter& out, const Node& node) {
  if (out.opset() >= 13) return as_in_table(out, node);
  const Shape shape = shape_of(out, node);
  const std::int64_t axis = node.op.integer("axis");
  if (std::all_of(shape.begin() + axis + 1, shape.end(), [](Term n) { return n == Term(1); })) {
    finish_node(out, node, node.op.type, node.inputs, {{"axis", Term(axis)}});
    return;
  }
  std::vector<std::int64_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[static_cast<std::size_t>(axis)], order.back());
  const Attributes swap = {{"perm", tensor::to_shape(order)}};
  const ElementType element = element_of(out, node);
  const ValueId moved = out.add("Transpose", node.inputs, swap, element);
  const Term last = std::ssize(shape) - 1;
  finish_node(out, node, "Transpose", {out.add(node.op.type, {moved}, {{"axis", last}}, element)},
              swap);
}

void convolution(Emitter& out, const Node& node) {
  Attributes attributes = table_attributes(out, node);
  const Shape weights = shape_of(out, node, 1);
  const Terms kernel(weights.begin() + std::min<std::ptrdiff_t>(2, std::ssize(weights)),
                     weights.end());
  if (to_integers(kernel)) attributes.push_back({"kernel_shape", kernel});
  finish_node(out, node, node.op.type, node.inputs, attributes);
}

void pool(Emitter& out, const Node& node) {
  const Terms& kernel = node.op.terms("kernel_shape");
  const Terms& pads = node.op.terms("pads");
  if (node.op.is("AveragePool") && out.opset() < 19 && node.op.integer("ceil_mode") != 0 &&
      node.op.integer("count_include_pad") != 0) {
    out.refuse("ONNX Runtime counts the cells past the padding in this opset");
  }
  if (node.op.is("AveragePool") && out.opset() >= 19 && node.op.integer("count_include_pad") != 0) {
    // There it counts cells as if the pads were listed axis by axis.
    for (std::size_t i = 0; i < kernel.size(); ++i) {
      const Term right = pads[kernel.size() + i];
      const Term taken = pads[2 * i + 1];
      const Term agrees =
          node.op.integer("ceil_mode") != 0 ? equal(right, taken) : at_most(right, taken);
      if (!agrees.is_true()) out.refuse("ONNX Runtime miscounts uneven padding in this opset");
    }
  }
  for (std::size_t i = 0; i < pads.size(); ++i) {
    if (!less(pads[i], kernel[i % kernel.size()]).is_true()) {
      out.refuse("runtimes refuse a pool whose padding is as large as its kernel");
    }
  }
  as_in_table(out, node);
}

void response_normalization(Emitter& out, const Node& node) {
  const bool is_odd = node.op.term("size").as_integer().value_or(0) % 2 == 1;
  if (!is_odd || shape_of(out, node).size() != 4) {
    out.refuse("ONNX Runtime has LRN only for an odd size and an operand of rank 4");
  }
  as_in_table(out, node);
}

void group_normalization(Emitter& out, const Node& node) {
  if (out.opset() < 21) out.refuse("its GroupNormalization has no scale for each channel");
  as_in_table(out, node);
}

using Speller = void (*)(Emitter&, const Node&);

Speller speller_of(const tensor::Op& op) {
  static const std::map<std::string_view, Speller> kSpecial = {
      {"AveragePool", pool},
      {"Cast", cast},
      {"Clip", clip},
      {"Conv", convolution},
      {"ConvTranspose", convolution},
      {"Expand", expand},
      {"Gelu", gelu},
      {"GroupNormalization", group_normalization},
      {"LogSoftmax", softmax},
      {"LRN", response_normalization},
      {"Max", variadic},
      {"MaxPool", pool},
      {"Min", variadic},
      {"Pad", pad},
      {"Reshape", reshape},
      {"Slice", slice},
      {"Softmax", softmax},
      {"Sum", variadic},
      {"Tile", tile},
  };
  if (const auto found = kSpecial.find(op.type); found != kSpecial.end()) return found->second;
  return op.type.starts_with("Reduce") ? reduce : as_in_table;
}

}  // namespace

void finish_node(Emitter& out, const Node& node, std::string_view type, Ids inputs,
                 Attributes attributes) {
  out.append({{.type = std::string(type), .attributes = std::move(attributes)},
              std::move(inputs),
              node.outputs,
              node.name,
              "",
              node.extras});
}

void spell(Emitter& out, const Node& node) {
  out.set_operands(node.inputs);
  if (node.inputs.empty()) return spell_generated(out, node);
  if (node.op.is("Resize") || node.op.is("Upsample")) return spell_resize(out, node);
  if (!spell_fused(out, node)) speller_of(node.op)(out, node);
}

}  // namespace onnxsat::frontend
