#include "rules/saturation/sensitivity.h"

#include <algorithm>
#include <cmath>

#include "tensor/bodies.h"
#include "tensor/operator.h"

namespace onnxsat::rules {
namespace {

using namespace tensor;

bool is_one_of(const Op& op, std::initializer_list<std::string_view> types) {
  return std::ranges::contains(types, op.type);
}

bool is_nonfinite(const Attribute& attribute) {
  if (const auto* data = std::get_if<Tensor>(&attribute.value)) return !data->is_finite();
  const auto* term = std::get_if<Term>(&attribute.value);
  return term != nullptr && !std::isfinite(term->as_real().value_or(0));
}

}  // namespace

bool holds_nonfinite(const Op& op) {
  // The infinite bounds of a Clip only say that it has none.
  bool found = !op.type.ends_with("Clip") && std::ranges::any_of(op.attributes, is_nonfinite);
  for_each_body(op, [&](const Body& body) {
    for (const tensor::Value& value : body->values)
      found = found || (value.data && !value.data->is_finite());
    for (const Node& node : body->nodes) found = found || holds_nonfinite(node.op);
  });
  return found;
}

bool magnifies_rounding(const Graph& graph, const Node& node) {
  const auto is_float_value = [&](ValueId id) {
    return id != kAbsent && is_float(graph[id].type.element);
  };
  if (std::ranges::none_of(node.inputs, is_float_value)) return false;
  if (node.op.is("Cast")) return !is_float_value(node.outputs[0]);
  bool found = is_one_of(node.op, {"Floor", "Ceil", "Round", "Sign", "Mod", "Log"}) ||
               (node.op.definition != nullptr && node.op.definition->in_class("Comparison"));
  for_each_body(node.op, [&](const Body& body) {
    for (const Node& inner : body->nodes) found = found || magnifies_rounding(*body, inner);
  });
  return found;
}

bool is_reproducible(const Op& op) {
  return !is_one_of(op, {"Conv", "ConvTranspose", "Gemm", "MatMul"});
}

}  // namespace onnxsat::rules
