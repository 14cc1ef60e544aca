// Operators that read or write at positions given element by element.
//
// ONNX asks that a scatter's positions differ. Where they do not, the last update wins here.

#include <algorithm>

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

constexpr std::int64_t kMostListedUpdates = 64;

// The first of the rows, if they follow one another as a Range's do.
std::optional<Term> start_of_run(const SymbolicTensor& indices) {
  const Term row = dimension("%row");
  const Term position = indices({row, 0});
  if (!speaks_of_sizes_alone(position)) return std::nullopt;
  if (std::ranges::contains(symbols_of(position - row), row)) return std::nullopt;
  return position - row;
}

void require_element_positions(Call& call) {
  const SymbolicTensor& x = call[0];
  const SymbolicTensor& indices = call[1];
  call.require(indices.rank() == x.rank(), "ranks {} and {} differ", {x.rank(), indices.rank()});
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == call.axis()) continue;
    call.require(at_most(indices.shape[axis], x.shape[axis]), "{} indices do not fit in {}",
                 {indices.shape[axis], x.shape[axis]});
  }
  call.require_everywhere(
      indices.shape,
      [indices, length = x.shape[call.axis()]](const Index& index) {
        return within(indices(index) + length, 2 * length);
      },
      "an index is out of range");
}

SymbolicTensor define_gather_elements(Call& call) {
  require_element_positions(call);
  return {call[0].element, call[1].shape,
          [x = call[0], indices = call[1], along = call.axis()](const Index& index) {
            return x(with(index, along, from_start(indices(index), x.shape[along])));
          }};
}

SymbolicTensor define_scatter_elements(Call& call) { return scattered_along_axis(call, "none"); }

// Modelled for a list of rows: indices of the shape [N, 1].
SymbolicTensor define_scatter_rows(Call& call) {
  const SymbolicTensor& x = call[0];
  const SymbolicTensor& indices = call[1];
  call.require(x.rank() > 0 && indices.rank() == 2 && indices.shape[1] == Term(1),
               "it is modelled for a list of rows only");
  call.require(all_equal(call[2].shape, with(x.shape, 0, indices.shape[0])),
               "the updates are not one row for each index");
  call.require_everywhere(
      indices.shape,
      [indices, length = x.shape[0]](const Index& index) {
        return within(indices(index) + length, 2 * length);
      },
      "an index is out of range");
  return {x.element, x.shape, [x, indices, updates = call[2]](const Index& index) {
            const auto lands = [&](const Terms& k) {
              return equal(from_start(indices({k[0], 0}), x.shape[0]), index[0]);
            };
            const auto update = [&](const Terms& k) { return updates(with(index, 0, k[0])); };
            const auto start = start_of_run(indices);
            if (!start) return last_update(indices.shape[0], lands, update, x(index));
            // A negative position comes earlier in the run.
            Term result = x(index);
            for (const Term k : {index[0] - x.shape[0] - *start, index[0] - *start})
              result = ite(within(k, indices.shape[0]), update({k}), result);
            return result;
          }};
}

}  // namespace

Term last_update(Term count, const SymbolicTensor::Formula& lands,
                 const SymbolicTensor::Formula& update, Term old) {
  const std::int64_t known = count.as_integer().value_or(0);
  if (known > 0 && known <= kMostListedUpdates && speaks_of_sizes_alone(lands({0}))) {
    for (std::int64_t k = 0; k < known; ++k) old = ite(lands({k}), update({k}), old);
    return old;
  }
  const Term hits = sum({count}, [&](const Terms& k) { return ite(lands(k), 1, 0); });
  const Term last = maximum({count}, [&](const Terms& k) { return GuardedCell{lands(k), k[0]}; });
  return ite(less(0, hits), update({last}), old);
}

Term after_updates(const std::string& reduction, Term count, const SymbolicTensor::Formula& lands,
                   const SymbolicTensor::Formula& update, Term old) {
  if (reduction == "none") return last_update(count, lands, update, old);
  if (reduction == "add")
    return old + sum({count}, [&](const Terms& k) { return ite(lands(k), update(k), 0); });
  const Term is_hit = less(0, sum({count}, [&](const Terms& k) { return ite(lands(k), 1, 0); }));
  const int sign = reduction == "max" ? 1 : -1;
  const Term peak =
      maximum({count}, [&](const Terms& k) { return GuardedCell{lands(k), sign * update(k)}; });
  return ite(is_hit, sign * max(sign * old, peak), old);
}

SymbolicTensor scattered_along_axis(Call& call, const std::string& reduction) {
  require_element_positions(call);
  call.require(all_equal(call[1].shape, call[2].shape), "indices and updates differ in shape");
  return {call[0].element, call[0].shape,
          [x = call[0], indices = call[1], updates = call[2], along = call.axis(),
           reduction](const Index& index) {
            Term covered = truth(true);
            for (int axis = 0; axis < x.rank(); ++axis) {
              if (axis != along && indices.shape[axis] != x.shape[axis])
                covered = covered && less(index[axis], indices.shape[axis]);
            }
            const auto lands = [&](const Terms& k) {
              const Term position = indices(with(index, along, k[0]));
              return equal(from_start(position, x.shape[along]), index[along]);
            };
            const auto update = [&](const Terms& k) { return updates(with(index, along, k[0])); };
            const Term old = x(index);
            return ite(covered, after_updates(reduction, indices.shape[along], lands, update, old),
                       old);
          }};
}

void add_scatter_operators(Table& table) {
  const AttributeSpec axis{"axis", AttributeKind::axis, Term(0)};
  const std::vector operands = {Role::data, Role::indices, Role::data};
  // Their formulas search the updates. In the forms that stay opaque, they may add or multiply.
  const Traits scatters = {.effect = Effect::overwrites, .range = anything, .work = Work::copy};
  table.push_back({"GatherElements",
                   {Role::data, Role::indices},
                   {axis},
                   {},
                   define_gather_elements,
                   {Effect::moves}});
  table.push_back({"ScatterElements", operands, {axis}, {}, define_scatter_elements, scatters});
  table.push_back({"ScatterND", operands, {}, {}, define_scatter_rows, scatters});
}

}  // namespace onnxsat::tensor
