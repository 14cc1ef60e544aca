#pragma once

// From one node in ONNX's spelling to modelled nodes. An operator of the table with the same name
// and attributes needs no code. Each of the others has a function, which gives up by throwing as
// soon as something that it needs is unknown or unusual; the node then stays opaque.

#include <algorithm>
#include <cmath>
#include <string_view>

#include "frontend/normal/draft.h"
#include "io/error.h"
#include "tensor/operator.h"

namespace onnxsat::frontend::translation {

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

inline void require(bool condition) {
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
  // Whether a size is that large wherever the node runs. A proof speaks of valid nodes alone.
  [[nodiscard]] bool is_at_least(Term size, Term bound) const {
    return for_proof() || draft.known.is_nonnegative(size - bound);
  }
  // Records what the node needs of its sizes, and its normal form does not show.
  void needs(Term condition) const {
    if (!for_proof()) draft.known.learn(condition);
  }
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
  // For a proof: the value, by way of a node that is valid only where a condition on sizes holds.
  ValueId checked(ValueId value, Term condition) {
    if (condition.is_true()) return value;
    return add("Checked", {value}, {{"holds", condition}});
  }
  void drop_attribute(std::string_view name) {
    std::erase_if(op.attributes, [&](const Attribute& each) { return each.name == name; });
  }
};

std::size_t axis_in(std::int64_t axis, std::int64_t rank);
std::vector<std::size_t> axes_in(const Terms& axes, std::int64_t rank);
Terms first_axes(std::int64_t count);
Terms ascending_axes(const Terms& axes, std::int64_t rank);
inline Term term_of(std::size_t number) { return static_cast<std::int64_t>(number); }
Shape flattened(const Shape& shape, std::size_t axis);

using Translator = Results (*)(Source&);

Results as_in_table(Source& node);
// Convolutions and pools.
Results windowed(Source& node);
Results resize(Source& node);
Results einsum(Source& node);
// Also the forms that are left to the runtime unless hard limits forbid that: all but diagonals.
Results any_einsum(Source& node);
// Each is null for an operator that is not its kind, or needs no code.
Translator shape_translator(const std::string& type);
Translator arithmetic_translator(const std::string& type);

// A Pad's amounts: before each axis, then after each.
Terms pads_of_all_axes(const Source& node);

// For an opaque node. Nothing, or an Error, if ONNX's inference has to do.
std::optional<Shape> derived_shape(const Source& node);

// The labels of each operand's axes, and last those of the result's. The axes of an ellipsis are
// numbers below 0, from its end.
std::vector<Integers> einsum_labels(const Source& node);

std::vector<std::size_t> resized_axes(const Source& node);
std::vector<double> given_scales(const Source& node);
// The shape that a Resize's `sizes` operand asks for.
Shape resized_shape(const Source& node);

}  // namespace onnxsat::frontend::translation
