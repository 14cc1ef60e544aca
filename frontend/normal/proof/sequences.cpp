// Readers of a sequence whose tensors are known: one that was built or split off in the same graph.

#include "frontend/normal/proof/composing.h"

namespace onnxsat::frontend::translation {
namespace {

constexpr std::int64_t kMostPieces = 256;

// A position among `count` tensors, where `count` itself is allowed if `may_append`.
std::ptrdiff_t position_in(Source& node, ValueId given, std::int64_t count, bool may_append) {
  const Terms elements = required(node.draft.elements(given));
  require(elements.size() == 1);
  const std::int64_t position = required(elements[0].as_integer());
  if (may_append && position == count) return count;
  return static_cast<std::ptrdiff_t>(axis_in(position, count));
}

Results split_pieces(Source& split) {
  const std::size_t axis = axis_in(split.integer("axis", 0), split.rank());
  Shape shape = split.shape();
  Terms counts = split.list("split", 1).value_or(Terms{1});
  if (!split.has(1) || split.shape(1).empty()) {
    const std::int64_t each = required(counts.at(0).as_integer());
    const std::int64_t size = required(shape[axis].as_integer());
    require(each > 0 && size / each <= kMostPieces);
    counts.assign(static_cast<std::size_t>(size / each), each);
    if (size % each != 0) counts.emplace_back(size % each);
  }
  // ONNX ignores `keepdims` beside a `split`, and ONNX Runtime only beside a list.
  const bool drops_axis = split.integer("keepdims", 1) == 0;
  require(!drops_axis || !split.has(1));
  // Any one piece needs all the counts to be right.
  Term fits = equal(add(counts), shape[axis]);
  for (const Term count : counts) fits = fits && at_most(0, count);
  const ValueId whole = split.checked(split.input(0), fits);
  shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
  Results pieces;
  Term start = 0;
  for (const Term count : counts) {
    const ValueId piece = sliced(split, whole, axis, start, count);
    pieces.push_back(drops_axis ? split.reshape(piece, shape) : piece);
    start = start + count;
  }
  return pieces;
}

Results tensors_in(Source& node, ValueId sequence, int depth = 0) {
  const tensor::Node* found = maker_of(node, sequence);
  require(found != nullptr && depth < kMostPieces);
  const tensor::Node maker = *found;
  Source made{node.draft, maker.op, maker.inputs, node.used};
  Results tensors;
  if (maker.op.is_opaque("SequenceConstruct")) {
    tensors = maker.inputs;
  } else if (maker.op.is_opaque("SplitToSequence")) {
    tensors = split_pieces(made);
  } else if (maker.op.is_opaque("SequenceInsert")) {
    tensors = tensors_in(node, made.input(0), depth + 1);
    const auto count = std::ssize(tensors);
    const auto position = made.has(2) ? position_in(node, made.input(2), count, true) : count;
    tensors.insert(tensors.begin() + position, made.input(1));
  } else {
    require(maker.op.is_opaque("SequenceEmpty"));
  }
  for (const ValueId each : tensors)
    require(each != kAbsent && type_of(node, each) == type_of(node, tensors[0]));
  return tensors;
}

Results sequence_at(Source& node) {
  const Results tensors = tensors_in(node, node.input(0));
  const auto position = position_in(node, node.input(1), std::ssize(tensors), false);
  return {node.add("Identity", {tensors[position]})};
}

Results sequence_length(Source& node) {
  const std::int64_t count = std::ssize(tensors_in(node, node.input(0)));
  return {node.draft.graph.add_constant(Tensor::scalar(ElementType::int64, count))};
}

Results concat_from_sequence(Source& node) {
  Results tensors = tensors_in(node, node.input(0));
  require(!tensors.empty());
  const bool stacks = is_set(node, "new_axis");
  const auto rank = std::ssize(sizes_of(node, tensors[0]));
  const std::size_t axis = axis_in(node.op.integer("axis"), stacks ? rank + 1 : rank);
  for (ValueId& each : tensors) {
    Shape shape = sizes_of(node, each);
    require(std::ssize(shape) == rank);
    if (!stacks) continue;
    shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
    each = node.reshape(each, shape);
  }
  return {node.add("Concat", tensors, {{"axis", term_of(axis)}})};
}

}  // namespace

Translator sequence_composer(const Op& op) {
  if (op.is_opaque("SequenceAt")) return sequence_at;
  if (op.is_opaque("SequenceLength")) return sequence_length;
  return op.is_opaque("ConcatFromSequence") ? concat_from_sequence : nullptr;
}

}  // namespace onnxsat::frontend::translation
