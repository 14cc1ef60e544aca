#include "tensor/operators/call.h"

#include <algorithm>

namespace onnxsat::tensor {

void Call::require(Term holds, const char* complaint, Terms details) {
  if (holds.is_true()) return;
  meaning_.conditions.emplace_back(holds, complaint, std::move(details));
  if (holds.is_false()) throw NeverValid();
}

void Call::require(bool holds, const char* complaint, Terms details) {
  require(truth(holds), complaint, std::move(details));
}

void Call::require_everywhere(Shape extents, SymbolicTensor::Formula holds, const char* complaint) {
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

AttributeSpec real_attribute(std::string name, float fallback) {
  return {std::move(name), AttributeKind::real, real(fallback)};
}

}  // namespace onnxsat::tensor
