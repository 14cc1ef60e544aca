// An Einsum of one or two operands is a MatMul between Transposes, as runtimes compute it.

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "frontend/normal/translation/source.h"

namespace onnxsat::frontend::translation {
namespace {

Integers labels_of_term(std::string_view term, std::int64_t rank) {
  Integers labels(term.begin(), term.end());
  if (const std::size_t dots = term.find("..."); dots != std::string_view::npos) {
    auto place = labels.begin() + static_cast<std::ptrdiff_t>(dots);
    place = labels.erase(place, place + 3);
    for (std::int64_t label = -1; std::ssize(labels) < rank; --label)
      place = labels.insert(place, label);
  }
  require(std::ssize(labels) == rank);
  return labels;
}

Integers in_a_row(std::initializer_list<Integers> runs) {
  return runs | std::views::join | std::ranges::to<Integers>();
}

// Those of `labels` that are, or are not, among `others`.
Integers among(Integers labels, const Integers& others, bool wanted = true) {
  std::erase_if(labels,
                [&](std::int64_t label) { return std::ranges::contains(others, label) != wanted; });
  return labels;
}

ValueId arranged(Source& node, ValueId value, const Integers& from, const Integers& to) {
  require(from.size() == to.size());
  if (from == to) return value;
  Terms order;
  for (const std::int64_t label : to)
    order.emplace_back(std::int64_t{std::ranges::find(from, label) - from.begin()});
  return node.add("Transpose", {value}, {{"perm", order}});
}

ValueId in_shape(Source& node, ValueId value, const Shape& shape) {
  return node.draft.graph[value].type.shape == shape ? value : node.reshape(value, shape);
}

using LabelSizes = std::map<std::int64_t, Term>;

struct Labelled {
  ValueId value;
  Integers labels;
};

Shape shape_for(const LabelSizes& sizes, const Integers& axes,
                std::initializer_list<Integers> merged = {}) {
  Shape shape;
  for (const std::int64_t label : axes) shape.push_back(sizes.at(label));
  for (const Integers& run : merged) {
    shape.emplace_back(1);
    for (const std::int64_t label : run) shape.back() = shape.back() * sizes.at(label);
  }
  return shape;
}

ValueId multiplied(Source& node, const Labelled& left, const Labelled& right,
                   const Integers& result, const LabelSizes& sizes) {
  const Integers batch = among(among(result, left.labels), right.labels);
  const Integers rows = among(result, right.labels, false);
  const Integers columns = among(result, left.labels, false);
  const Integers inner = among(among(left.labels, right.labels), result, false);
  const ValueId a = arranged(node, left.value, left.labels, in_a_row({batch, rows, inner}));
  const ValueId b = arranged(node, right.value, right.labels, in_a_row({batch, inner, columns}));
  // Against a plain matrix, the rows keep their axes.
  const Shape a_shape = batch.empty() && !rows.empty() ? shape_for(sizes, rows, {inner})
                                                       : shape_for(sizes, batch, {rows, inner});
  const ValueId product = node.add(
      inner.empty() ? "Mul" : "MatMul",
      {in_shape(node, a, a_shape), in_shape(node, b, shape_for(sizes, batch, {inner, columns}))});
  const Integers made = in_a_row({batch, rows, columns});
  return arranged(node, in_shape(node, product, shape_for(sizes, made)), made, result);
}

// Along the axes that are not needed.
Labelled summed(Source& node, const Labelled& x, const Integers& needed) {
  Terms axes;
  for (const auto [axis, label] : std::views::enumerate(x.labels)) {
    if (!std::ranges::contains(needed, label)) axes.emplace_back(std::int64_t{axis});
  }
  if (axes.empty()) return x;
  return {node.add("ReduceSum", {x.value}, {{"axes", axes}, {"keepdims", Term(0)}}),
          among(x.labels, needed)};
}

// Without an arrow, the result has the letters that occur once, in their order.
std::string with_result(std::string equation) {
  std::erase(equation, ' ');
  if (equation.contains("->")) return equation;
  std::string once = equation;
  std::erase_if(once, [&](char letter) {
    return letter == ',' || letter == '.' || std::ranges::count(equation, letter) > 1;
  });
  std::ranges::sort(once);
  return equation + (equation.contains("...") ? "->..." : "->") + once;
}

}  // namespace

std::vector<Integers> einsum_labels(const Source& node) {
  std::string equation = node.op.text("equation");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  require(arrow != std::string::npos);
  std::vector<Integers> labels;
  std::int64_t unnamed = 0;
  std::size_t start = 0;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const std::size_t end = std::min(equation.find(',', start), arrow);
    require(start <= end);
    labels.push_back(
        labels_of_term(equation.substr(start, end - start), std::ssize(node.shape(i))));
    for (const std::int64_t label : labels.back()) unnamed = std::max(unnamed, -label);
    start = end + 1;
  }
  const std::string result = equation.substr(arrow + 2);
  labels.push_back(
      labels_of_term(result, std::ssize(result) + (result.contains("...") ? unnamed - 3 : 0)));
  return labels;
}

// A diagonal, a sum within one operand and a size that may broadcast leave it opaque.
Results einsum(Source& node) {
  const std::vector<Integers> labels = einsum_labels(node);
  require(is_float(node.element()) && labels.size() <= 3);
  for (const Integers& each : labels)
    require(std::set(each.begin(), each.end()).size() == each.size());
  LabelSizes sizes;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    for (const auto& [label, size] : std::views::zip(labels[i], node.shape(i)))
      require(sizes.try_emplace(label, size).first->second == size);
  }
  const Integers& left = labels[0];
  const Integers& result = labels.back();
  for (const std::int64_t label : result) require(sizes.contains(label));
  if (node.inputs.size() == 1)
    return {node.add("Identity", {arranged(node, node.input(0), left, result)})};

  require(!among(among(left, labels[1]), result, false).empty());
  return {multiplied(node, {node.input(0), left}, {node.input(1), labels[1]}, result, sizes)};
}

// The operands are taken from left to right, and each label is summed as soon as it can be.
Results any_einsum(Source& node) {
  require(is_float(node.element()));
  node.op.set("equation", with_result(node.op.text("equation")));
  const std::vector<Integers> labels = einsum_labels(node);
  LabelSizes sizes;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    for (const auto& [label, size] : std::views::zip(labels[i], node.shape(i))) {
      Term& known = sizes.try_emplace(label, size).first->second;
      if (known == Term(1)) known = size;
      require(size == known || size == Term(1));
    }
  }
  for (const Integers& each : labels)
    require(std::set(each.begin(), each.end()).size() == each.size());
  for (const std::int64_t label : labels.back()) require(sizes.contains(label));
  std::vector<Labelled> operands;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    Integers own;
    for (const auto& [label, size] : std::views::zip(labels[i], node.shape(i))) {
      if (size == sizes.at(label)) own.push_back(label);
    }
    operands.push_back({in_shape(node, node.input(i), shape_for(sizes, own)), own});
  }
  const auto needed_after = [&](std::size_t position) {
    Integers needed = labels.back();
    for (const Labelled& later : operands | std::views::drop(position + 1))
      needed.append_range(later.labels);
    return needed;
  };
  Labelled total = summed(node, operands[0], needed_after(0));
  for (std::size_t i = 1; i < operands.size(); ++i) {
    const Labelled next = summed(node, operands[i], in_a_row({needed_after(i), total.labels}));
    const Integers kept =
        among(in_a_row({total.labels, among(next.labels, total.labels, false)}), needed_after(i));
    total = {multiplied(node, total, next, kept, sizes), kept};
  }
  return {node.add("Identity", {arranged(node, total.value, total.labels, labels.back())})};
}

}  // namespace onnxsat::frontend::translation
