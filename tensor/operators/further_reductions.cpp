// Reductions that only proofs model.
//
//   IntegerReduceMax, IntegerReduceMin<axes, keepdims>(X)
//   RunningSum<axis, exclusive, reverse>(X)   ONNX's CumSum

#include <algorithm>

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

using Fold = std::function<Term(const Shape& extents, const SymbolicTensor::Formula& element)>;

constexpr std::int64_t kMostFactors = 16;

SymbolicTensor folded(Call& call, const std::vector<std::int64_t>& axes, ElementType element,
                      const Fold& fold) {
  const SymbolicTensor& x = call[0];
  const bool keep = call.op.integer("keepdims") != 0;
  Shape shape;
  Shape extents;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool goes = std::ranges::contains(axes, axis);
    if (goes) extents.push_back(x.shape[axis]);
    if (!goes || keep) shape.push_back(goes ? Term(1) : x.shape[axis]);
  }
  return {element, shape, [=](const Index& index) {
            return fold(extents, [&](const Terms& k) {
              Index source = index;
              for (std::size_t i = 0; i < axes.size(); ++i) {
                if (!keep) source.insert(source.begin() + axes[i], k[i]);
                source[axes[i]] = k[i];
              }
              return x(source);
            });
          }};
}

// The largest of the elements times `sign`.
Term signed_peak(const Shape& extents, const SymbolicTensor::Formula& element, int sign) {
  return maximum(extents,
                 [&](const Terms& k) { return GuardedCell{truth(true), sign * element(k)}; });
}

Term end_of_range(ElementType type, bool upper) {
  const auto all_ones = std::get<std::int64_t>(convert(std::int64_t{-1}, type));
  if (all_ones > 0) return upper ? all_ones : 0;
  const std::int64_t greatest = INT64_MAX >> (64 - bits_of(type));
  return upper ? greatest : -greatest - 1;
}

Operator integer_extreme(std::string name, int sign, const AttributeSpec& keepdims) {
  const auto define = [=](Call& call) {
    call.require_numbers();
    call.require(is_integer(call[0].element), "it takes integers only");
    const Term neutral = end_of_range(call[0].element, sign < 0);
    return folded(call, call.op.integers("axes"), call[0].element,
                  [=](const Shape& extents, const SymbolicTensor::Formula& element) {
                    return ite(equal(product(extents), 0), neutral,
                               sign * signed_peak(extents, element, sign));
                  });
  };
  return {std::move(name), {Role::data}, {{"axes", AttributeKind::axes}, keepdims}, {}, define};
}

// The first or last position at which the extreme is reached.
Operator position_of_extreme(std::string name, int sign, const AttributeSpec& keepdims) {
  const auto define = [=](Call& call) {
    call.require_numbers();
    call.require(at_most(1, call[0].shape[call.axis()]), "its axis is empty");
    const int direction = call.op.integer("select_last_index") != 0 ? 1 : -1;
    return folded(call, {call.axis()}, ElementType::int64,
                  [=](const Shape& extents, const SymbolicTensor::Formula& element) {
                    const Term peak = signed_peak(extents, element, sign);
                    return direction * maximum(extents, [&](const Terms& k) {
                             return GuardedCell{!below(sign * element(k), peak), direction * k[0]};
                           });
                  });
  };
  return {std::move(name),
          {Role::data},
          {{"axis", AttributeKind::axis, Term(0)},
           keepdims,
           {"select_last_index", AttributeKind::flag, Term(0)}},
          {},
          define,
          {Effect::ranks}};
}

Term spelled_out_product(const Shape& extents, const SymbolicTensor::Formula& element,
                         const Index& front = {}) {
  if (front.size() == extents.size()) return element(front);
  Term result = 1;
  for (std::int64_t i = 0; i < extents[front.size()].as_integer(); ++i)
    result = result * spelled_out_product(extents, element, joined(front, {i}));
  return result;
}

// Terms have sums but no products, so the magnitudes go through a logarithm.
Term product_of_reals(const Shape& extents, const SymbolicTensor::Formula& element) {
  const Term zeros = sum(extents, [&](const Terms& k) { return ite(equal(element(k), 0), 1, 0); });
  const Term negatives =
      sum(extents, [&](const Terms& k) { return ite(below(element(k), 0), 1, 0); });
  const Term logarithm = sum(extents, [&](const Terms& k) {
    const Term x = element(k);
    return function("log", ite(equal(x, 0), real(1), max(x, -x)));
  });
  const Term sign = ite(less(0, zeros), real(0), to_real(1 - 2 * modulo(negatives, 2)));
  return sign * function("exp", logarithm);
}

SymbolicTensor define_reduce_prod(Call& call) {
  call.require_numbers();
  const auto axes = call.op.integers("axes");
  Term count = 1;
  for (const std::int64_t axis : axes) count = count * max(call[0].shape[axis], 1);
  const ElementType type = call[0].element;
  if (count.as_integer().value_or(INT64_MAX) > kMostFactors) {
    call.require_floats();
    return folded(call, axes, type, product_of_reals);
  }
  return folded(call, axes, type, [=](const Shape& extents, const auto& element) {
    const Term all = spelled_out_product(extents, element);
    return is_float(type) ? to_real(all) : all;
  });
}

SymbolicTensor define_running_sum(Call& call) {
  call.require_numbers();
  const SymbolicTensor& x = call[0];
  const Term gap = call.op.term("exclusive");
  const bool reverse = call.op.integer("reverse") != 0;
  return {x.element, x.shape, [=, along = call.axis()](const Index& index) {
            return sum({x.shape[along]}, [&](const Terms& k) {
              const Term distance = reverse ? k[0] - index[along] : index[along] - k[0];
              return ite(at_most(gap, distance), x(with(index, along, k[0])), 0);
            });
          }};
}

}  // namespace

void add_further_reductions(Table& table) {
  using enum AttributeKind;
  const AttributeSpec keepdims{"keepdims", flag, Term(1)};
  table.push_back(integer_extreme("IntegerReduceMax", 1, keepdims));
  table.push_back(integer_extreme("IntegerReduceMin", -1, keepdims));
  table.push_back(position_of_extreme("ArgMax", 1, keepdims));
  table.push_back(position_of_extreme("ArgMin", -1, keepdims));
  table.push_back({"ReduceProd", {Role::data}, {{"axes", axes}, keepdims}, {}, define_reduce_prod});
  table.push_back({"RunningSum",
                   {Role::data},
                   {{"axis", axis}, {"exclusive", flag, Term(0)}, {"reverse", flag, Term(0)}},
                   {},
                   define_running_sum});
}

}  // namespace onnxsat::tensor
