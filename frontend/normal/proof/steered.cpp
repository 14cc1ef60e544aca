// Operators whose steering operands are known only as terms of either sign, or only at run time.

#include <map>

#include "frontend/normal/proof/composing.h"
#include "frontend/normal/sizes.h"

namespace onnxsat::frontend::translation {
namespace {

// Any entry may turn out to be 0, which copies a size, or -1, which infers one.
Results steered_reshape(Source& node) {
  const Shape before = node.shape();
  Shape given = required(node.list("shape", 1));
  require(!node.has(1) || node.shape(1).size() == 1);
  for (std::size_t i = 0; i < given.size() && !is_set(node, "allowzero"); ++i)
    given[i] = ite(equal(given[i], 0), i < before.size() ? before[i] : Term(-2), given[i]);
  // An earlier Reshape has as many elements, and says so more plainly.
  ValueId origin = node.input(0);
  for (const auto* maker = maker_of(node, origin); maker != nullptr && maker->op.is("Reshape");
       maker = maker_of(node, origin)) {
    origin = maker->inputs[0];
  }
  const Term count = product(sizes_of(node, origin));
  Shape sizes;
  for (std::size_t i = 0; i < given.size(); ++i) {
    Shape others = given;
    others[i] = 1;
    Term can_infer = tensor::truth(true);
    for (const Term other : others) can_infer = can_infer && at_most(1, other);
    sizes.push_back(
        ite(equal(given[i], -1) && can_infer, floor_div(count, product(others)), given[i]));
  }
  return {node.reshape(node.input(0), sizes)};
}

Results steered_slice(Source& node) {
  const Terms starts = required(node.list("starts", 1));
  const Terms ends = required(node.list("ends", 2));
  const auto axes =
      axes_in(node.list("axes", 3).value_or(first_axes(std::ssize(starts))), node.rank());
  const Terms steps = required(node.list("steps", 4));
  require(!to_integers(steps) && ends.size() == starts.size());
  require(axes.size() == starts.size() && steps.size() == starts.size());
  ValueId result = node.input(0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    // Runtimes disagree on going backwards to the largest index.
    require(ends[i].bounds().least < INT32_MAX || steps[i].bounds().least > 0);
    const Term size = node.shape()[axes[i]];
    const auto going = [&](int direction) {
      const Term start = slice_start(size, starts[i], direction, node.draft.known);
      const Term span = slice_count(size, start, ends[i], direction, node.draft.known);
      return std::pair(start, ceil_div(span, direction * steps[i]));
    };
    const auto [first, count] = going(1);
    const auto [first_backwards, count_backwards] = going(-1);
    const Term forwards = at_most(1, steps[i]);
    result = sliced(node, result, axes[i], ite(forwards, first, first_backwards),
                    ite(forwards, count, count_backwards), steps[i]);
  }
  return {result};
}

// Only whole numbers, whose sums do not round.
Results range_of_floats(Source& node) {
  Integers numbers;
  for (std::size_t i = 0; i < 3; ++i) {
    const double number = node.number("", i, 0);
    require(number == std::floor(number) && std::abs(number) < 0x1p24);
    numbers.push_back(static_cast<std::int64_t>(number));
  }
  require(numbers[2] != 0 && bits_of(node.element()) >= 32);
  return {node.add("Range", {},
                   {{"type", Term(static_cast<int>(node.element()))},
                    {"start", Term(numbers[0])},
                    {"count", max(ceil_div(Term(numbers[1] - numbers[0]), numbers[2]), 0)},
                    {"step", Term(numbers[2])}})};
}

Results steered_range(Source& node) {
  if (is_float(node.element())) return range_of_floats(node);
  const auto scalar = [&](std::size_t i) {
    const Terms elements = required(node.draft.elements(node.input(i)));
    require(elements.size() == 1 && node.shape(i).size() <= 1);
    require(std::abs(static_cast<double>(elements[0].as_integer().value_or(0))) < 0x1p61);
    return elements[0];
  };
  const Term distance = scalar(1) - scalar(0);
  const Term step = scalar(2);
  const Term count = ite(at_most(1, step), ceil_div(max(distance, 0), step),
                         ite(equal(step, 0), -1, ceil_div(max(-distance, 0), -step)));
  return {node.add("Range", {},
                   {{"type", Term(static_cast<int>(node.element()))},
                    {"start", scalar(0)},
                    {"count", count},
                    {"step", step}})};
}

Results steered_pad(Source& node) {
  const Terms pads = pads_of_all_axes(node);
  if (const std::string mode = node.text("mode", "constant"); mode != "constant")
    return {node.add("Extend", {node.input(0)}, {{"pads", pads}, {"mode", mode}})};
  const ValueId yes = node.draft.graph.add_constant(Tensor::scalar(ElementType::boolean, true));
  const ValueId inside =
      node.add("Pad", {node.add("Expand", {yes}, {{"shape", node.shape()}})}, {{"pads", pads}});
  const ValueId padded = node.add("Pad", {node.input(0)}, {{"pads", pads}});
  return {node.add("Where", {inside, padded, single_input(node, 2)})};
}

}  // namespace

Translator steered_composer(const std::string& type) {
  static const std::map<std::string_view, Translator> kComposers = {{"Pad", steered_pad},
                                                                    {"Range", steered_range},
                                                                    {"Reshape", steered_reshape},
                                                                    {"Slice", steered_slice}};
  const auto found = kComposers.find(type);
  return found != kComposers.end() ? found->second : nullptr;
}

}  // namespace onnxsat::frontend::translation
