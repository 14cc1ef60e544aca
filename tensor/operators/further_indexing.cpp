// Operators that read or write at computed positions, and that only proofs model.
//
//   Extend<pads, mode>(X)                             a Pad in any mode but the constant one
//   ScatterAt<reduction>(X, indices, updates)         a ScatterND with indices of rank 2
//   ScatterAlong<axis, reduction>(X, indices, updates)   a ScatterElements with a reduction

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

// Where a position outside 0 <= it < size is read.
Term folded_back(const std::string& mode, Term position, Term size) {
  if (mode == "edge") return max(0, min(position, size - 1));
  const Term before = mode == "wrap" ? position + size : -position;
  const Term after = mode == "wrap" ? position - size : 2 * (size - 1) - position;
  return ite(less(position, 0), before, ite(less(position, size), position, after));
}

// Negative pads crop first. ONNX Runtime reads outside the tensor for a second turn.
SymbolicTensor define_extend(Call& call) {
  const SymbolicTensor& x = call[0];
  const Terms before = part(call.op.terms("pads"), 0, x.rank());
  const Terms after = part(call.op.terms("pads"), x.rank());
  const std::string mode = call.op.text("mode");
  Shape kept;
  Shape shape;
  for (int i = 0; i < x.rank(); ++i) {
    kept.push_back(x.shape[i] + min(before[i], 0) + min(after[i], 0));
    shape.push_back(x.shape[i] + before[i] + after[i]);
    if (before[i] == Term(0) && after[i] == Term(0)) continue;
    call.require(at_most(1, kept[i]), "nothing is left of {} entries", {x.shape[i]});
    const Term most = max(before[i], after[i]);
    if (mode != "edge") {
      call.require(at_most(most, kept[i] - (mode == "reflect" ? 1 : 0)),
                   "a pad of {} is too wide for {} entries", {most, kept[i]});
    }
  }
  return {x.element, shape, [=](Index index) {
            for (int i = 0; i < x.rank(); ++i) {
              if (before[i] == Term(0) && after[i] == Term(0)) continue;
              index[i] =
                  folded_back(mode, index[i] - max(before[i], 0), kept[i]) - min(before[i], 0);
            }
            return x(index);
          }};
}

// The last axis of operand 1 holds a point in the axes of operand 0 from `first` on. Returns how
// many coordinates it has.
int require_points(Call& call, int first) {
  const SymbolicTensor& indices = call[1];
  call.require(indices.rank() > first, "the indices have rank {}", {indices.rank()});
  const std::int64_t depth = indices.shape.back().as_integer().value_or(0);
  call.require(depth > 0 && first + depth <= call[0].rank(), "points have {} coordinates",
               {indices.shape.back()});
  for (int i = 0; i < depth; ++i) {
    call.require_everywhere(
        part(indices.shape, 0, indices.rank() - 1),
        [=, length = call[0].shape[first + i]](const Index& index) {
          return within(indices(joined(index, {i})) + length, 2 * length);
        },
        "an index is out of range");
  }
  return static_cast<int>(depth);
}

Index point_at(const SymbolicTensor& indices, const Index& place, const Shape& lengths) {
  Index point;
  for (const Term length : lengths)
    point.push_back(from_start(indices(joined(place, {Term(std::ssize(point))})), length));
  return point;
}

SymbolicTensor define_gather_nd(Call& call) {
  const SymbolicTensor& x = call[0];
  const SymbolicTensor& indices = call[1];
  const std::int64_t given = call.op.term("batch_dims").as_integer().value_or(INT64_MAX);
  call.require(given < x.rank(), "there are too many batch axes");
  const int batch = static_cast<int>(given);
  const int end = batch + require_points(call, batch);
  call.require(all_equal(part(x.shape, 0, batch), part(indices.shape, 0, batch)),
               "the batch axes differ");
  const int places = indices.rank() - 1;
  return {x.element, joined(part(indices.shape, 0, places), part(x.shape, end)),
          [=](const Index& index) {
            const Index point =
                point_at(indices, part(index, 0, places), part(x.shape, batch, end));
            return x(joined(joined(part(index, 0, batch), point), part(index, places)));
          }};
}

SymbolicTensor define_scatter_at(Call& call) {
  const SymbolicTensor& x = call[0];
  const SymbolicTensor& indices = call[1];
  const std::string reduction = call.op.text("reduction");
  if (reduction != "none") call.require_numbers();
  call.require(indices.rank() == 2, "the indices have rank {}, not 2", {indices.rank()});
  const int depth = require_points(call, 0);
  call.require(all_equal(call[2].shape, joined({indices.shape[0]}, part(x.shape, depth))),
               "the updates are not one slice for each point");
  return {
      x.element, x.shape, [=, updates = call[2]](const Index& index) {
        const auto lands = [&](const Terms& k) {
          return all_equal(point_at(indices, k, part(x.shape, 0, depth)), part(index, 0, depth));
        };
        const auto update = [&](const Terms& k) { return updates(joined(k, part(index, depth))); };
        return after_updates(reduction, indices.shape[0], lands, update, x(index));
      }};
}

SymbolicTensor define_scatter_along(Call& call) {
  call.require_numbers();
  return scattered_along_axis(call, call.op.text("reduction"));
}

}  // namespace

void add_further_indexing_operators(Table& table) {
  using enum AttributeKind;
  const std::vector operands = {Role::data, Role::indices, Role::data};
  const AttributeSpec reduction{"reduction", choice, "none", {"none", "add", "max", "min"}};
  table.push_back({"Extend",
                   {Role::data},
                   {{"pads", axis_pads}, {"mode", choice, "edge", {"edge", "reflect", "wrap"}}},
                   {},
                   define_extend,
                   {Effect::moves}});
  table.push_back({"GatherND",
                   {Role::data, Role::indices},
                   {{"batch_dims", size, Term(0)}},
                   {},
                   define_gather_nd,
                   {Effect::moves}});
  table.push_back({"ScatterAt", operands, {reduction}, {}, define_scatter_at});
  table.push_back(
      {"ScatterAlong", operands, {{"axis", axis, Term(0)}, reduction}, {}, define_scatter_along});
}

}  // namespace onnxsat::tensor
