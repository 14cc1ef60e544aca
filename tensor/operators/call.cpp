#include "tensor/operators/call.h"

#include <algorithm>

#include "tensor/tabulate.h"

namespace onnxsat::tensor {
namespace {

constexpr std::int64_t kMostSpelledOut = 16;

// Whether the index is only added to and scaled on its way into a condition.
bool is_affine_in(const Index& index, Term term) {
  const TermKind kind = term.kind();
  if (kind == TermKind::add || kind == TermKind::multiply || term.sort() == Sort::boolean)
    return std::ranges::all_of(term.args(), [&](Term part) { return is_affine_in(index, part); });
  const auto is_index = [&](Term symbol) { return std::ranges::contains(index, symbol); };
  return kind == TermKind::symbol || std::ranges::none_of(symbols_of(term), is_index);
}

// All the indices within small extents, and else the first and the last if they are the extremes.
std::vector<Index> telling_indices(const Shape& extents, const SymbolicTensor::Formula& holds) {
  const auto count = to_integers(extents) ? product(extents).as_integer() : std::nullopt;
  if (!count || *count > kMostSpelledOut) {
    const Index any = any_index(extents.size());
    if (!is_affine_in(any, holds(any))) return {};
    Index last;
    for (const Term extent : extents) last.push_back(extent - 1);
    return {Index(extents.size(), 0), last};
  }
  std::vector<Index> indices;
  for (std::int64_t position = 0; position < *count; ++position) {
    Index& index = indices.emplace_back();
    for (int axis = 0; axis < std::ssize(extents); ++axis)
      index.push_back(modulo(floor_div(position, product(part(extents, axis + 1))), extents[axis]));
  }
  return indices;
}

}  // namespace

void Call::require(Term holds, const char* complaint, Terms details) {
  if (holds.is_true()) return;
  meaning_.conditions.emplace_back(holds, complaint, std::move(details));
  if (holds.is_false()) throw NeverValid();
}

void Call::require(bool holds, const char* complaint, Terms details) {
  require(truth(holds), complaint, std::move(details));
}

void Call::require_everywhere(Shape extents, SymbolicTensor::Formula holds, const char* complaint) {
  // Where the elements are known, as a Range's are, it says something of the sizes.
  const bool is_empty = std::ranges::contains(extents, Term(0));
  if (!is_empty && speaks_of_sizes_alone(holds(Index(extents.size(), 0)))) {
    Term has_elements = truth(true);
    for (const Term extent : extents) has_elements = has_elements && at_most(1, extent);
    for (const Index& index : telling_indices(extents, holds)) {
      if (const Term instance = holds(index); speaks_of_sizes_alone(instance))
        require(!has_elements || instance, complaint);
    }
  }
  meaning_.element_conditions.emplace_back(std::move(extents), std::move(holds), complaint);
}

void Call::require_floats() {
  require(is_float(operands[0].element), "it is modelled for floats only");
}

void Call::require_numbers() {
  // Integer terms are signed, so the upper half of uint64 would compare and divide wrongly.
  const ElementType element = operands[0].element;
  require(element != ElementType::boolean && element != ElementType::uint64,
          "it is not modelled for bool or uint64");
}

void Call::require_per_channel(std::size_t position, Term channels) {
  const SymbolicTensor& operand = operands[position];
  const Term number = static_cast<int>(position) + 1;
  require(operand.rank() == 1, "operand {} has rank {}, not 1", {number, operand.rank()});
  require(equal(operand.shape[0], channels), "operand {} has {} entries for {} channels",
          {number, operand.shape[0], channels});
}

void Call::require_stretches(const Shape& from, const Shape& to) {
  require(from.size() <= to.size(), "an operand of rank {} cannot broadcast to rank {}",
          {static_cast<int>(from.size()), static_cast<int>(to.size())});
  for (std::size_t i = 0; i < from.size(); ++i) {
    const Term size = to[to.size() - from.size() + i];
    require(equal(from[i], size) || equal(from[i], 1), "a size of {} cannot broadcast to {}",
            {from[i], size});
  }
}

Shape Call::broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (std::size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Term x = a[a.size() - back];
    const Term y = b[b.size() - back];
    if (x == y) continue;
    require(equal(x, 1) || equal(y, 1) || equal(x, y), "sizes {} and {} do not broadcast", {x, y});
    result[result.size() - back] = broadcast(x, y);
  }
  return result;
}

Index broadcast_index(const Shape& shape, const Shape& result, const Index& index) {
  Index read;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::size_t axis = result.size() - shape.size() + i;
    const bool full = shape[i] == result[axis] && shape[i] != Term(1);
    read.push_back(full ? index[axis] : ite(equal(shape[i], 1), 0, index[axis]));
  }
  return read;
}

Terms with(Terms list, int position, Term entry) {
  list[position] = entry;
  return list;
}

Terms part(const Terms& list, int begin, int end) {
  return {list.begin() + begin, end < 0 ? list.end() : list.begin() + end};
}

Terms joined(Terms front, const Terms& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Term within(Term position, Term size) { return at_most(0, position) && less(position, size); }

Term function(std::string_view name, Term x) { return apply(name, Sort::real, {x}); }

bool speaks_of_sizes_alone(Term term) {
  constexpr int kLongest = 200;
  const TermKind kind = term.kind();
  if (term.sort() == Sort::real || kind == TermKind::read || kind == TermKind::apply) return false;
  if (term.size() > kLongest || kind == TermKind::sum || kind == TermKind::maximum) return false;
  return std::ranges::all_of(term.args(), speaks_of_sizes_alone);
}

Term from_start(Term position, Term length) {
  return ite(less(position, 0), position + length, position);
}

Term below(Term a, Term b) { return at_most(a, b) && !equal(a, b); }

Term round_to_even(Term x) {
  const auto floor = [](Term y) { return apply("floor", Sort::real, {y}); };
  const Term up = floor(x + real(0.5));
  const Term is_odd_tie = equal(up - x, real(0.5)) && !equal(2 * floor(up * real(0.5)), up);
  return ite(is_odd_tie, up - 1, up);
}

SymbolicTensor pointwise(Call& call, ElementType element, const Combine& combine) {
  Shape shape;
  for (const SymbolicTensor& operand : call.operands)
    shape = call.broadcast_shapes(shape, operand.shape);
  const std::vector operands(call.operands.begin(), call.operands.end());
  return {element, shape, [=, op = call.op](const Index& index) {
            Terms elements;
            for (const SymbolicTensor& operand : operands) {
              elements.push_back(operand(broadcast_index(operand.shape, shape, index)));
            }
            return combine(op, elements);
          }};
}

AttributeSpec real_attribute(std::string name, float fallback) {
  return {std::move(name), AttributeKind::real, real(fallback)};
}

}  // namespace onnxsat::tensor
