// Operators that change an image's resolution: Resize, and trading pixels for channels.

#include <algorithm>

#include "tensor/operators/call.h"
#include "tensor/resampling.h"

namespace onnxsat::tensor {
namespace {

AttributeSpec choice_among(std::string name, std::span<const std::string_view> choices) {
  return {std::move(name),
          AttributeKind::choice,
          std::string(choices[0]),
          {choices.begin(), choices.end()}};
}

Term position_of_choice(const Op& op, std::string_view name) {
  const auto& choices = op.definition->attribute(name)->choices;
  return std::int64_t{std::ranges::find(choices, op.text(name)) - choices.begin()};
}

// Each axis is resampled by itself.
SymbolicTensor define_resize(Call& call) {
  call.require_floats();
  const SymbolicTensor& x = call[0];
  const Shape& shape = call.op.terms("shape");
  const Terms method = {position_of_choice(call.op, "mode"),
                        position_of_choice(call.op, "coordinate_transformation_mode"),
                        position_of_choice(call.op, "nearest_mode"), call.op.term("cubic_coeff_a")};
  std::vector<int> resized;
  Shape extents;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] == x.shape[axis]) continue;
    call.require((at_most(1, shape[axis]) && at_most(1, x.shape[axis])) ||
                     (equal(shape[axis], 0) && equal(x.shape[axis], 0)),
                 "{} entries cannot be resized to {}", {x.shape[axis], shape[axis]});
    resized.push_back(axis);
    extents.push_back(x.shape[axis]);
  }
  return {x.element, shape, [=](const Index& index) {
            return sum(extents, [&](const Terms& k) {
              Index source = index;
              Term weight = real(1);
              for (std::size_t i = 0; i < resized.size(); ++i) {
                const int axis = resized[i];
                source[axis] = k[i];
                weight =
                    weight * apply(kResampling, Sort::real,
                                   joined(method, {extents[i], shape[axis], k[i], index[axis]}));
              }
              return weight * x(source);
            });
          }};
}

Term block_size(Call& call) {
  call.require_floats();
  const Term block = call.op.term("blocksize");
  call.require(call[0].rank() == 4, "the input has rank {}, not 4", {call[0].rank()});
  call.require(at_most(1, block), "the block size is 0");
  return block;
}

SymbolicTensor define_depth_to_space(Call& call) {
  const Term block = block_size(call);
  const SymbolicTensor& x = call[0];
  const Term depth = floor_div_nonzero(x.shape[1], block * block);
  call.require(equal(depth * block * block, x.shape[1]), "{} channels do not make blocks of {}",
               {x.shape[1], block * block});
  return {x.element,
          {x.shape[0], depth, x.shape[2] * block, x.shape[3] * block},
          [=, depth_first = call.op.text("mode") == "DCR"](const Index& index) {
            const Term cell =
                modulo_nonzero(index[2], block) * block + modulo_nonzero(index[3], block);
            const Term channel =
                depth_first ? cell * depth + index[1] : index[1] * block * block + cell;
            return x({index[0], channel, floor_div_nonzero(index[2], block),
                      floor_div_nonzero(index[3], block)});
          }};
}

SymbolicTensor define_space_to_depth(Call& call) {
  const Term block = block_size(call);
  const SymbolicTensor& x = call[0];
  Shape shape = {x.shape[0], x.shape[1] * block * block};
  for (const Term side : part(x.shape, 2)) {
    call.require(equal(modulo_nonzero(side, block), 0), "a side of {} does not make blocks of {}",
                 {side, block});
    shape.push_back(floor_div_nonzero(side, block));
  }
  return {x.element, shape, [=](const Index& index) {
            const Term cell = floor_div_nonzero(index[1], x.shape[1]);
            return x({index[0], modulo_nonzero(index[1], x.shape[1]),
                      index[2] * block + floor_div_nonzero(cell, block),
                      index[3] * block + modulo_nonzero(cell, block)});
          }};
}

}  // namespace

void add_image_operators(Table& table) {
  const AttributeSpec block{"blocksize", AttributeKind::size};
  table.push_back({"Resize",
                   {Role::data},
                   {{"shape", AttributeKind::per_axis},
                    choice_among("mode", kResizeModes),
                    choice_among("coordinate_transformation_mode", kResizeOrigins),
                    choice_among("nearest_mode", kResizeRoundings),
                    real_attribute("cubic_coeff_a", -0.75F)},
                   {},
                   define_resize,
                   // Its formula visits the elements whose weight is 0.
                   {.effect = Effect::adds, .work = Work::copy}});
  table.push_back({"DepthToSpace",
                   {Role::data},
                   {block, {"mode", AttributeKind::choice, "DCR", {"DCR", "CRD"}}},
                   {},
                   define_depth_to_space,
                   {Effect::moves}});
  table.push_back(
      {"SpaceToDepth", {Role::data}, {block}, {}, define_space_to_depth, {Effect::moves}});
}

}  // namespace onnxsat::tensor
