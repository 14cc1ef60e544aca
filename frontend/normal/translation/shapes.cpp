#include <map>
#include <set>

#include "frontend/normal/sizes.h"
#include "frontend/normal/translation/source.h"

namespace onnxsat::frontend::translation {
namespace {

// The size that entry `i` of a Reshape gives, where a 0 copies the operand's size.
Term copied_or_given(const Source& node, const Shape& entries, std::size_t i) {
  const Shape before = node.shape();
  const KnownSizes& known = node.draft.known;
  const Term entry = entries[i];
  if (entry == Term(0)) {
    require(i < before.size());
    return before[i];
  }
  if (known.is_positive(entry)) return entry;
  if (node.for_proof()) return ite(equal(entry, 0), i < before.size() ? before[i] : -1, entry);
  // A 0 is an error if there is nothing to copy, or if it leaves places for an empty operand.
  Shape with_copy = entries;
  if (i < before.size()) with_copy[i] = before[i];
  const bool leaves_places =
      std::ranges::all_of(with_copy, [&](Term size) { return known.is_positive(size); }) &&
      quotient(before, {entry}) * entry == product(before);
  if (i < before.size() && !leaves_places) return entry_or_copy(entry, before[i]);
  node.needs(!equal(entry, 0));
  return entry;
}

// A computed entry may be -1, and so inferred, unless another is, or it counts the elements left.
void require_no_hidden_inference(const Source& node, const Shape& entries) {
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (entries[i] == Term(-1) || node.draft.known.is_nonnegative(entries[i])) continue;
    require(!node.for_proof() && !entries[i].as_integer());
    Shape others = entries;
    others[i] = 1;
    require(std::ranges::contains(entries, Term(-1)) ||
            quotient(node.shape(), others) == entries[i]);
    node.needs(at_most(0, entries[i]));
  }
}

Results reshape(Source& node) {
  const Shape entries = required(node.list("shape", 1));
  require(std::ranges::count(entries, Term(-1)) <= 1);
  require_no_hidden_inference(node, entries);
  const bool zero_copies = node.integer("allowzero", 0) == 0;
  Shape sizes = entries;
  std::optional<std::size_t> inferred;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (entries[i] == Term(-1)) inferred = i;
    if (entries[i] != Term(-1) && zero_copies) sizes[i] = copied_or_given(node, entries, i);
  }
  if (inferred) {
    sizes[*inferred] = 1;
    require(!std::ranges::contains(sizes, Term(0)));
    const bool may_vanish =
        !std::ranges::all_of(sizes, [&](Term size) { return node.draft.known.is_positive(size); });
    for (const Term size : sizes) node.needs(at_most(1, size));
    const Term rest = quotient(node.shape(), sizes);
    sizes[*inferred] =
        node.for_proof() && may_vanish ? ite(equal(product(sizes), 0), -1, rest) : rest;
  }
  const ValueId result = node.reshape(node.input(0), sizes);
  std::string& spelling = node.draft.graph.nodes.back().spelling;
  if (!inferred && !zero_copies) spelling = kReshapeWithZeros;
  if (inferred && !sizes[*inferred].as_integer() && !node.for_proof())
    spelling = spelling_with_inferred(sizes, *inferred);
  return {result};
}

// ONNX Runtime lets an empty piece differ from the others on every axis. The table does not.
Results concat(Source& node) {
  const std::size_t along = axis_in(node.op.integer("axis"), node.rank());
  const Shape first = node.shape();
  std::set<std::size_t> differing;
  std::set<std::size_t> emptying;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const Shape piece = node.shape(i);
    require(piece.size() == first.size());
    for (std::size_t axis = 0; axis < piece.size(); ++axis) {
      if (axis != along && piece[axis] != first[axis]) differing.insert(axis);
      if (!node.is_at_least(piece[axis], 1)) emptying.insert(axis);
    }
  }
  // A piece that is empty only where it differs would leave a part of the result unwritten.
  require(differing.empty() || emptying.empty() || (emptying.size() == 1 && emptying == differing));
  return as_in_table(node);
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
  const KnownSizes& known = node.draft.known;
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
  const Terms pads = pads_of_all_axes(node);
  const std::size_t rank = node.shape().size();
  node.exact = node.text("mode", "constant") == "constant";
  // ONNX Runtime lets one side crop what the other adds.
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const Term fewer = min(pads[axis], pads[rank + axis]);
    const bool adds_nothing = at_most(max(pads[axis], pads[rank + axis]), 0).is_true();
    const bool is_one_sided = pads[axis] == Term(0) || pads[rank + axis] == Term(0);
    const auto is_kept = [&](Term amount) { return node.is_at_least(amount, -node.shape()[axis]); };
    node.exact &= adds_nothing || is_one_sided || is_kept(fewer);
  }
  const double value = node.number("value", 2, 0);
  require(!std::isnan(value));
  return {node.add("Pad", {node.input(0)}, {{"pads", pads}, {"value", tensor::real(value)}})};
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
  const bool forwards = node.draft.known.is_nonnegative(distance);
  const Term count = ceil_div(forwards ? distance : max(distance, 0), std::abs(step));
  return {node.add("Range", {},
                   {{"type", Term(static_cast<int>(node.element()))},
                    {"start", start},
                    {"count", count},
                    {"step", Term(step)}})};
}

}  // namespace

Terms pads_of_all_axes(const Source& node) {
  const Terms given = required(node.list("pads", 1));
  const auto axes = axes_in(node.list("axes", 3).value_or(first_axes(node.rank())), node.rank());
  require(given.size() == 2 * axes.size());
  const std::size_t rank = node.shape().size();
  Terms pads(2 * rank, 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    pads[axes[i]] = given[i];
    pads[rank + axes[i]] = given[axes.size() + i];
  }
  return pads;
}

Translator shape_translator(const std::string& type) {
  static const std::map<std::string_view, Translator> kTranslators = {
      {"Concat", concat},
      {"ConstantOfShape", constant_of_shape},
      {"Expand", expand},
      {"Flatten", flatten},
      {"Pad", pad},
      {"Range", range},
      {"Reshape", reshape},
      {"Resize", resize},
      {"Slice", slice},
      {"Split", split},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Unsqueeze", unsqueeze},
      {"Upsample", resize},
  };
  if (const auto found = kTranslators.find(type); found != kTranslators.end()) return found->second;
  return nullptr;
}

}  // namespace onnxsat::frontend::translation
