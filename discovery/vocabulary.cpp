#include "discovery/vocabulary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <ranges>

namespace onnxsat::discovery {
namespace {

using tensor::make_op;

constexpr std::array<std::string_view, 10> kPlainOperators = {
    "Add", "Sub", "Mul", "Div", "Neg", "MatMul", "Transpose", "Reshape", "ReduceSum", "Expand"};

template <typename List, typename Item>
void add_if_new(List& list, Item item) {
  if (!std::ranges::contains(list, item)) list.push_back(std::move(item));
}

Terms axis_range(std::size_t begin, std::size_t end) {
  Terms axes;
  for (std::size_t axis = begin; axis < end; ++axis) axes.emplace_back(static_cast<int>(axis));
  return axes;
}

Terms reordered(const Terms& list, const Terms& order) {
  Terms result;
  for (const Term from : order) result.push_back(list[from.as_integer().value()]);
  return result;
}

Op with_attribute(Op op, std::string_view name, tensor::AttributeValue value) {
  op.set(name, std::move(value));
  return op;
}

// The window that reaches as far as one after the other.
Op joined_windows(Op first, const Op& second) {
  Terms kernel = first.terms("kernel_shape");
  Terms strides = first.terms("strides");
  Terms pads = first.terms("pads");
  for (std::size_t i = 0; i < pads.size(); ++i)
    pads[i] = pads[i] + second.terms("pads")[i] * strides[i % strides.size()];
  for (std::size_t i = 0; i < kernel.size(); ++i) {
    kernel[i] = kernel[i] + (second.terms("kernel_shape")[i] - 1) * strides[i];
    strides[i] = strides[i] * second.terms("strides")[i];
  }
  first.set("kernel_shape", kernel);
  first.set("strides", strides);
  first.set("pads", pads);
  return first;
}

// The sum and the product, entry by entry, and the second as it is.
std::vector<tensor::AttributeValue> blends_of(const tensor::AttributeValue& first, Terms second) {
  const Terms own = terms_of(first);
  if (own.size() != second.size()) return {};
  Terms sums;
  Terms products;
  for (const auto [a, b] : std::views::zip(own, second)) {
    sums.push_back(a + b);
    products.push_back(a * b);
  }
  if (std::holds_alternative<Term>(first)) return {sums[0], products[0], second[0]};
  return {sums, products, second};
}

}  // namespace

Terms inverse_order(const Terms& order) {
  Terms back(order.size());
  for (std::size_t i = 0; i < order.size(); ++i)
    back[order[i].as_integer().value()] = static_cast<int>(i);
  return back;
}

std::optional<Shape> broadcast_plainly(std::span<const Term> a, std::span<const Term> b) {
  if (a.size() < b.size()) std::swap(a, b);
  static const Term one = 1;
  Shape result(a.begin(), a.end());
  for (std::size_t i = 0; i < b.size(); ++i) {
    Term& size = result[a.size() - b.size() + i];
    if (size == one) size = b[i];
    if (size != b[i] && b[i] != one) return std::nullopt;
  }
  return result;
}

Vocabulary::Vocabulary(const Pattern& pattern)
    : pattern_(pattern),
      model_(pattern.model_values()),
      goal_(pattern.settled(pattern.cells[pattern.root].shape)) {
  for (const Cell& cell : pattern.cells) {
    add_if_new(shapes_, pattern.settled(cell.shape));
    highest_rank_ = std::max(highest_rank_, cell.shape.size());
    if (cell.op) add_own(*cell.op, cell.operands.size());
  }
  for (const Cell& first : pattern.cells) {
    if (first.op && first.op->find("kernel_shape") != nullptr) add_separated(*first.op);
    for (const Cell& second : pattern.cells) {
      if (first.op && second.op && &first != &second) add_blends(*first.op, *second.op);
    }
  }
  add_clips();
  add_scalars();
  for (const tensor::Operator& entry : tensor::operators()) {
    const auto is_real = [](const auto& spec) { return spec.kind == tensor::AttributeKind::real; };
    const bool is_unary = entry.in_class("Unary");
    if (!(is_unary || entry.in_class("Binary")) || std::ranges::any_of(entry.attributes, is_real))
      continue;
    const Op& op = ops_.emplace_back(make_op(entry.name, {}, 0));
    (is_unary ? unary_ : binary_).push_back({&op, weight_of(entry.name)});
    for (const tensor::AttributeSpec& spec : entry.attributes) {
      for (const std::string& choice : spec.choices | std::views::drop(1))
        unary_.push_back({&ops_.emplace_back(with_attribute(op, spec.name, choice)), kRare});
    }
  }
  product_ = {&ops_.emplace_back(make_op("MatMul", {}, 0)), weight_of("MatMul")};
}

void Vocabulary::add_own(const Op& op, std::size_t operands) {
  const auto is_same = [&](const Own& known) {
    return known.operands == operands && pattern_.settled(known.op) == pattern_.settled(op);
  };
  if (std::ranges::none_of(own_, is_same)) own_.push_back({op, operands});
  if (op.definition->zero_bias && !lacks_bias(op, operands)) add_own(op, operands - 1);
}

// Two nodes may become one whose attributes come from both.
void Vocabulary::add_blends(const Op& first, const Op& second) {
  std::vector<Op> blends;
  if (first.type == second.type && first.find("kernel_shape") != nullptr) {
    if (first.terms("pads").size() == second.terms("pads").size())
      blends.push_back(joined_windows(first, second));
  } else if (slides(first) && second.is("Pad")) {
    Terms pads;
    const std::size_t rank = second.terms("pads").size() / 2;
    for (std::size_t i = 0; i < 2 * rank; ++i) {
      if (i % rank >= 2) pads.push_back(second.terms("pads")[i]);
    }
    for (auto& value : blends_of(first.terms("pads"), pads) | std::views::take(1))
      blends.push_back(with_attribute(first, "pads", std::move(value)));
    if (!blends.empty() && first.find("count_include_pad") != nullptr)
      blends.push_back(with_attribute(blends[0], "count_include_pad", Term(1)));
  } else if (slides(first) && slides(second)) {
    for (auto& value :
         blends_of(first.terms("strides"), second.terms("strides")) | std::views::drop(1)) {
      blends.push_back(with_attribute(first, "strides", std::move(value)));
    }
  } else if (first.type == second.type) {
    for (const auto& [spec, other] :
         std::views::zip(first.definition->attributes, second.attributes)) {
      if (spec.kind < tensor::AttributeKind::integer || spec.kind == tensor::AttributeKind::sizes)
        continue;
      for (auto& value : blends_of(*first.find(spec.name), terms_of(other.value)))
        blends.push_back(with_attribute(first, spec.name, std::move(value)));
    }
  }
  const std::vector<Own> known = own_;
  for (const Own& entry : known) {
    if (pattern_.settled(entry.op) != pattern_.settled(first)) continue;
    for (const Op& blend : blends) add_own(blend, entry.operands);
  }
}

// The window along one axis at a time.
void Vocabulary::add_separated(const Op& pool) {
  const std::size_t axes = pool.terms("kernel_shape").size();
  for (std::size_t kept = 0; kept < axes && axes > 1; ++kept) {
    Op narrow = pool;
    for (const auto& [name, neutral] :
         {std::pair("kernel_shape", 1), {"strides", 1}, {"pads", 0}}) {
      Terms entries = pool.terms(name);
      for (std::size_t i = 0; i < entries.size(); ++i)
        entries[i] = i % axes == kept ? entries[i] : neutral;
      narrow.set(name, entries);
    }
    add_own(narrow, 1);
  }
}

// What the left side has as a scalar operand may be an attribute on the right.
void Vocabulary::add_clips() {
  Terms bounds = {tensor::real(0)};
  bool selects = false;
  for (const Cell& cell : pattern_.cells) {
    if (cell.value) bounds.push_back(*cell.value);
    if (!cell.op) continue;
    const tensor::Traits& traits = cell.op->definition->traits;
    selects |= traits.elementwise && !traits.rounds();
    if (cell.op->is("Clip"))
      bounds.insert(bounds.end(), {cell.op->term("min"), cell.op->term("max")});
  }
  if (!selects || bounds.size() == 1) return;
  const auto number = [&](Term term) { return tensor::to_double(model_(term).value()); };
  for (const Term least : bounds) {
    if (std::abs(number(least)) < 1 && number(least) != 0)
      add_own(make_op("LeakyRelu", {{"alpha", least}}, 0), 1);
    for (const Term greatest : bounds) {
      if (number(least) < number(greatest))
        add_own(make_op("Clip", {{"min", least}, {"max", greatest}}, 0), 1);
    }
  }
}

// A sum may count its terms, so the sizes that a node drops are among them.
void Vocabulary::add_scalars() {
  scalars_ = {tensor::real(1), tensor::real(2), tensor::real(0.5)};
  for (const Cell& cell : pattern_.cells) {
    if (!cell.op || cell.op->find("axes") == nullptr) continue;
    const Shape& operand = pattern_.cells[cell.operands[0]].shape;
    const Term terms = product(reordered(operand, cell.op->terms("axes")));
    if (model_.integer(terms) > 1) add_if_new(scalars_, to_real(terms));
  }
}

int Vocabulary::weight_of(std::string_view type) const {
  if (std::ranges::any_of(own_, [&](const Own& entry) { return entry.op.type == type; }))
    return kOwn;
  return std::ranges::contains(kPlainOperators, type) ? kPlain : kRare;
}

void Vocabulary::offer(Op op, int weight, double count) {
  offers_.push_back({&ops_.emplace_back(std::move(op)), weight, count});
}

void Vocabulary::offer_elementwise(const Kind& x) {
  for (const Offer& entry : unary_) {
    // Constants are free, so no cost keeps their curves out. Poles and edges may undo a node.
    if (x.constant && entry.weight == kRare && entry.op->definition->traits.edge < 0) continue;
    offers_.push_back({entry.op, entry.weight, x.count});
  }
}

void Vocabulary::offer_reductions(const Kind& x) {
  const std::size_t rank = x.shape.size();
  std::vector<Terms> choices;
  for (const Own& entry : own_) {
    if (entry.op.find("axes") != nullptr && entry.op.integers("axes").back() < std::ssize(x.shape))
      add_if_new(choices, entry.op.terms("axes"));
  }
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (x.shape[axis] == Term(1)) continue;
    add_if_new(choices, axis_range(axis, axis + 1));
    add_if_new(choices, axis_range(axis, rank));
  }
  for (const tensor::Operator& entry : tensor::operators()) {
    const bool is_soft = entry.in_class("Soft");
    if (!is_soft && !entry.in_class("Reduce")) continue;
    const int weight = weight_of(entry.name);
    if (x.constant && weight == kRare) continue;
    for (const Terms& axes : choices) {
      if (is_soft && axes.size() == 1)
        offer(make_op(entry.name, {{"axis", axes[0]}}, 0), weight, x.count);
      for (int keep = 1; keep >= 0 && !is_soft; --keep) {
        offer(make_op(entry.name, {{"axes", axes}, {"keepdims", Term(keep)}}, 0), weight,
              x.count / model_.count(reordered(x.shape, axes)));
      }
    }
  }
  if (rank > 2 && !x.constant) {
    offer(make_op("GlobalAveragePool", {}, 0), weight_of("GlobalAveragePool"),
          model_.count({x.shape[0], x.shape[1]}));
  }
}

std::vector<Terms> Vocabulary::permutations(std::size_t rank) const {
  constexpr std::size_t kRankWithAll = 3;
  std::vector<Terms> orders;
  if (rank < 2) return orders;
  const Terms identity = axis_range(0, rank);
  Terms order = identity;
  while (std::ranges::next_permutation(order, {}, &Term::as_integer).found) {
    orders.push_back(order);
    if (rank > kRankWithAll) break;
  }
  for (const Own& entry : own_) {
    if (!entry.op.is("Transpose") || entry.op.terms("perm").size() != rank) continue;
    add_if_new(orders, entry.op.terms("perm"));
    add_if_new(orders, inverse_order(entry.op.terms("perm")));
  }
  for (const Terms& first : std::vector(orders)) {
    for (const Own& entry : own_) {
      if (!entry.op.is("Transpose") || entry.op.terms("perm").size() != rank) continue;
      add_if_new(orders, reordered(first, entry.op.terms("perm")));
      add_if_new(orders, reordered(entry.op.terms("perm"), first));
    }
  }
  std::erase(orders, identity);
  return orders;
}

void Vocabulary::offer_reshapes(const Kind& x) {
  std::vector<Shape> tried = {x.shape};
  const auto reshape = [&](Shape shape, int weight) {
    if (shape.size() > highest_rank_ + 1 || std::ranges::contains(tried, shape)) return;
    tried.push_back(shape);
    offer(make_op("Reshape", {{"shape", std::move(shape)}}, 0), weight, x.count);
  };
  const Term count = product(x.shape);
  for (const Shape& shape : shapes_) {
    if (product(shape) == count) reshape(shape, kOwn);
  }
  Shape squeezed = x.shape;
  std::erase(squeezed, Term(1));
  reshape(squeezed, kOwn);
  if (squeezed.empty()) return;
  // A vector may lie along any axis that has its size.
  for (const Shape& shape : shapes_) {
    for (std::size_t axis = 0; axis < shape.size() && squeezed.size() == 1; ++axis) {
      Shape along(shape.size() - axis, 1);
      along[0] = squeezed[0];
      if (shape[axis] == squeezed[0]) reshape(along, kOwn);
    }
  }
  for (std::ptrdiff_t axis = 0; axis < std::ssize(x.shape); ++axis) {
    Shape wider = x.shape;
    wider.insert(wider.begin() + axis + 1, 1);
    reshape(wider, wider.size() > highest_rank_ ? kRare : kPlain);
    if (axis + 1 == std::ssize(x.shape)) break;
    Shape merged = x.shape;
    merged[axis + 1] = merged[axis] * merged[axis + 1];
    merged.erase(merged.begin() + axis);
    reshape(merged, x.shape[axis] == Term(1) || x.shape[axis + 1] == Term(1) ? kPlain : kRare);
  }
}

void Vocabulary::offer_movements(const Kind& x) {
  for (Terms& order : permutations(x.shape.size()))
    offer(make_op("Transpose", {{"perm", std::move(order)}}, 0), weight_of("Transpose"), x.count);
  offer_reshapes(x);
  if (x.shape != goal_ && broadcast_plainly(x.shape, goal_) == goal_)
    offer(make_op("Expand", {{"shape", goal_}}, 0), kPlain, model_.count(goal_));
}

// A node that moves past another may meet its axis elsewhere.
void Vocabulary::offer_own(std::span<const Kind* const> operands) {
  const Kind& x = *operands[0];
  for (const auto& [op, count] : own_) {
    const tensor::Operator& entry = *op.definition;
    const bool is_offered = entry.in_class("Reduce") || entry.in_class("Soft") ||
                            op.is("Transpose") || op.is("Reshape") || op.is("MatMul") ||
                            (entry.in_class("Binary") && count == 2) ||
                            (entry.in_class("Unary") && op.attributes.empty());
    if (count != operands.size() || is_offered) continue;
    const bool are_types_right = std::ranges::all_of(std::views::iota(0UZ, count), [&](auto i) {
      const tensor::Role role = entry.operands[std::min(i, entry.operands.size() - 1)];
      return is_integer(operands[i]->element) == (role == tensor::Role::indices);
    });
    const bool lacks_window = slides(op) && x.shape.size() != op.terms("strides").size() + 2;
    const bool lacks_filters =
        slides(op) && count > 1 && operands[1]->shape.size() != x.shape.size();
    if (!are_types_right || lacks_window || lacks_filters) continue;
    if (op.find("axis") == nullptr) {
      offers_.push_back({&op, kOwn, entry.traits.elementwise && count == 1 ? x.count : 0});
      continue;
    }
    for (int axis = 0; axis < std::ssize(x.shape); ++axis) {
      if (x.shape[axis] == Term(1) && axis != op.integer("axis")) continue;
      offer(with_attribute(op, "axis", Term(axis)), kOwn, 0);
    }
  }
}

void Vocabulary::offer_pairs(const Kind& a, const Kind& b) {
  if (const auto shape = broadcast_plainly(a.shape, b.shape)) {
    const double count = model_.count(*shape);
    for (const Offer& entry : binary_) offers_.push_back({entry.op, entry.weight, count});
  }
  if (a.shape.empty() || b.shape.empty()) return;
  const auto batch_of = [](const Shape& shape) {
    return std::span(shape).first(std::max(shape.size(), 2UZ) - 2);
  };
  const auto batch = broadcast_plainly(batch_of(a.shape), batch_of(b.shape));
  if (!batch || a.shape.back() != b.shape[batch_of(b.shape).size()]) return;
  Shape shape = *batch;
  if (a.shape.size() > 1) shape.push_back(a.shape[a.shape.size() - 2]);
  if (b.shape.size() > 1) shape.push_back(b.shape.back());
  offers_.push_back({product_.op, product_.weight, model_.count(shape)});
}

std::vector<Offer> Vocabulary::over(std::span<const Kind* const> operands) {
  offers_.clear();
  const Kind& x = *operands[0];
  const bool are_floats =
      std::ranges::all_of(operands, [](const Kind* kind) { return is_float(kind->element); });
  if (operands.size() == 1 && are_floats) {
    offer_elementwise(x);
    offer_reductions(x);
  }
  if (operands.size() == 1 && !is_integer(x.element)) offer_movements(x);
  if (operands.size() == 2 && are_floats) offer_pairs(x, *operands[1]);
  offer_own(operands);
  return offers_;
}

// The first operand may be any of its rank, and a later one may differ from its own on one axis.
bool Vocabulary::suits(const Cell& node, std::size_t slot, const Kind& kind) const {
  const Cell& own = pattern_.cells[node.operands[slot]];
  if (kind.element != own.element) return false;
  const Shape shape = pattern_.settled(own.shape);
  if (node.op->definition->traits.elementwise)
    return kind.shape.empty() || kind.shape.size() == shape.size();
  if (kind.shape.size() != shape.size())
    return slot == 0 && !slides(*node.op) && !kind.shape.empty();
  if (slot == 0) return kind.constant == own.constant;
  const auto differences = std::ranges::count_if(std::views::zip(shape, kind.shape), [](auto pair) {
    return std::get<0>(pair) != std::get<1>(pair);
  });
  return kind.constant == own.constant && differences <= (node.operands.size() > 3 ? 0 : 1);
}

}  // namespace onnxsat::discovery
