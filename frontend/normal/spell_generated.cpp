// Operators without operands, whose elements are computed from sizes.

#include <algorithm>

#include "frontend/normal/spell.h"
#include "tensor/operator.h"

namespace onnxsat::frontend {
namespace {

using tensor::ElementType;
using tensor::kAbsent;
using tensor::Node;
using tensor::Shape;
using tensor::Term;
using tensor::Terms;
using tensor::ValueId;
using Ids = std::vector<ValueId>;

ElementType generated_element(const Node& node) {
  return static_cast<ElementType>(node.op.integer("type"));
}

// Makes the node's result the value `made`, converted to the node's type.
void finish_generated(Emitter& out, const Node& node, ValueId made) {
  const ElementType element = generated_element(node);
  if (out.graph[made].type.element == element) return out.alias(node, made);
  if (!out.supports("Cast", element)) out.refuse("its Cast does not give " + to_string(element));
  finish_node(out, node, "Cast", {made}, {{"to", Term(static_cast<int>(element))}});
}

void sizes(Emitter& out, const Node& node) {
  const Terms& values = node.op.terms("values");
  const Shape& shape = node.op.terms("shape");
  ValueId made = kAbsent;
  if (values.size() == 1 && shape.size() <= 1) {
    const bool is_truth = generated_element(node) == ElementType::boolean;
    const bool is_indicator =
        values[0].kind() == tensor::TermKind::ite && values[0] == ite(values[0].args()[0], 1, 0);
    made = out.number(is_truth && is_indicator ? values[0].args()[0] : values[0], shape.empty());
  } else {
    made = out.list(values);
  }
  if (shape.size() > 1) made = out.add("Reshape", {made, out.list(shape)}, {}, ElementType::int64);
  finish_generated(out, node, made);
}

void range(Emitter& out, const Node& node) {
  const Term start = node.op.term("start");
  const Term step = node.op.term("step");
  if (!equal(step, 0).is_false()) out.refuse("its Range has no step of 0");
  Term limit = start + node.op.term("count") * step;
  // Range gives nothing for a limit on the wrong side of its start.
  const Term count = node.op.term("count");
  if (count.kind() == tensor::TermKind::max && std::ranges::contains(count.args(), Term(0))) {
    limit = start + (count.args()[0] + count.args()[1]) * step;
  }
  const Ids bounds = {out.number(start, true), out.number(limit, true), out.number(step, true)};
  finish_generated(out, node, out.add("Range", bounds, {}, ElementType::int64));
}

// The formula is computed on whole tensors: each index is a Range along its axis, and broadcasts.
void table(Emitter& out, const Node& node) {
  const Shape& shape = node.op.terms("shape");
  if (shape.empty()) return out.refuse("a table of rank 0 must be constant");
  Term value = node.op.term("value");
  bool spans_all_axes = true;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const Term index = tensor::table_index(axis);
    if (!std::ranges::contains(symbols_of(value), index)) {
      spans_all_axes = false;
      continue;
    }
    value = substitute(value, index, out.positions(shape[axis], std::ssize(shape) - 1 - axis));
  }
  ValueId made = out.number(value, false);
  if (!spans_all_axes)
    made = out.add("Expand", {made, out.list(shape)}, {}, out.graph[made].type.element);
  finish_generated(out, node, made);
}

}  // namespace

void spell_generated(Emitter& out, const Node& node) {
  if (node.op.is("Sizes")) return sizes(out, node);
  node.op.is("Range") ? range(out, node) : table(out, node);
}

}  // namespace onnxsat::frontend
