// An Einsum of one or two operands is a MatMul between Transposes, as runtimes compute it.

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
  std::map<std::int64_t, Term> sizes;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    for (const auto& [label, size] : std::views::zip(labels[i], node.shape(i)))
      require(sizes.try_emplace(label, size).first->second == size);
  }
  const Integers& left = labels[0];
  const Integers& result = labels.back();
  for (const std::int64_t label : result) require(sizes.contains(label));
  if (node.inputs.size() == 1)
    return {node.add("Identity", {arranged(node, node.input(0), left, result)})};

  const Integers& right = labels[1];
  const Integers batch = among(among(result, left), right);
  const Integers rows = among(result, right, false);
  const Integers columns = among(result, left, false);
  const Integers inner = among(among(left, right), result, false);
  require(!inner.empty());
  const auto shape_for = [&](const Integers& axes, std::initializer_list<Integers> merged = {}) {
    Shape shape;
    for (const std::int64_t label : axes) shape.push_back(sizes.at(label));
    for (const Integers& run : merged) {
      shape.emplace_back(1);
      for (const std::int64_t label : run) shape.back() = shape.back() * sizes.at(label);
    }
    return shape;
  };
  const ValueId a = arranged(node, node.input(0), left, in_a_row({batch, rows, inner}));
  const ValueId b = arranged(node, node.input(1), right, in_a_row({batch, inner, columns}));
  // Against a plain matrix, the rows keep their axes.
  const Shape a_shape =
      batch.empty() && !rows.empty() ? shape_for(rows, {inner}) : shape_for(batch, {rows, inner});
  const ValueId product =
      node.add("MatMul",
               {in_shape(node, a, a_shape), in_shape(node, b, shape_for(batch, {inner, columns}))});
  const Integers made = in_a_row({batch, rows, columns});
  return {arranged(node, in_shape(node, product, shape_for(made)), made, result)};
}

}  // namespace onnxsat::frontend::translation
