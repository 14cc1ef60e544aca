// Operators that move, repeat or make elements without arithmetic on them.
// Class: Movement (each element is one of a data operand).

#include <algorithm>

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

// A tensor that reads `source` at another index.
SymbolicTensor view(const SymbolicTensor& source, Shape shape,
                    const std::function<Index(const Index&)>& where) {
  return {source.element, std::move(shape),
          [=](const Index& index) { return source(where(index)); }};
}

Term flat_position(const Index& index, const Shape& shape, int begin, int end) {
  Term position = 0;
  for (int axis = begin; axis < end; ++axis) {
    if (shape[axis] != Term(1)) position = position * shape[axis] + index[axis];
  }
  return position;
}

// The ends of the shortest runs of axes, from i in `from` and from j in `to`, of equal size.
std::pair<int, int> next_group(const Shape& from, int i, const Shape& to, int j) {
  for (int from_end = i + 1; from_end <= std::ssize(from); ++from_end) {
    const Term count = product(part(from, i, from_end));
    Term other = 1;
    for (int to_end = j + 1; to_end <= std::ssize(to); ++to_end) {
      other = other * to[to_end - 1];
      if (other == count) return {from_end, to_end};
    }
  }
  return {from.size(), to.size()};
}

// Division is confined to groups of axes of equal size, so most axes keep their index as it is.
// No size is 0 where there is an element to read.
Index reshaped_index(const Shape& from, const Shape& to, const Index& index) {
  Index result(from.size());
  int j = 0;
  for (int i = 0; i < std::ssize(from);) {
    if (from[i] == Term(1)) {
      ++i;
      continue;
    }
    const auto [from_end, to_end] = next_group(from, i, to, j);
    const Term position = flat_position(index, to, j, to_end);
    for (int axis = i; axis < from_end; ++axis) {
      const Term whole = floor_div_nonzero(position, product(part(from, axis + 1, from_end)));
      result[axis] = axis == i ? whole : modulo_nonzero(whole, from[axis]);
    }
    i = from_end;
    j = to_end;
  }
  return result;
}

SymbolicTensor define_reshape(Call& call) {
  const Shape& shape = call.op.terms("shape");
  const Term given = product(call[0].shape);
  const Term wanted = product(shape);
  call.require(equal(given, wanted), "{} elements cannot fill a shape of {}", {given, wanted});
  const auto base = call[0].reshaped_from ? call[0].reshaped_from
                                          : std::make_shared<const SymbolicTensor>(call[0]);
  SymbolicTensor result = view(
      *base, shape, [=](const Index& index) { return reshaped_index(base->shape, shape, index); });
  result.reshaped_from = base;
  return result;
}

SymbolicTensor define_transpose(Call& call) {
  const auto order = call.op.integers("perm");
  Shape shape;
  for (const std::int64_t from : order) shape.push_back(call[0].shape[from]);
  return view(call[0], shape, [=](const Index& index) {
    Index source(index.size());
    for (std::size_t i = 0; i < order.size(); ++i) source[order[i]] = index[i];
    return source;
  });
}

SymbolicTensor define_slice(Call& call) {
  const int along = call.axis();
  const Term start = call.op.term("start");
  const Term count = call.op.term("count");
  const Term step = call.op.term("step");
  const Term length = call[0].shape[along];
  call.require(!equal(step, 0), "the step is 0");
  call.require(
      equal(count, 0) || (within(start, length) && within(start + (count - 1) * step, length)),
      "{} entries from {} do not lie within {}", {count, start, length});
  return view(call[0], with(call[0].shape, along, count),
              [=](const Index& index) { return with(index, along, start + index[along] * step); });
}

SymbolicTensor define_concat(Call& call) {
  const int along = call.axis();
  Shape shape = call[0].shape;
  Terms ends;
  for (const SymbolicTensor& piece : call.operands) {
    call.require(piece.rank() == call[0].rank(), "ranks {} and {} differ",
                 {call[0].rank(), piece.rank()});
    for (int other = 0; other < piece.rank(); ++other) {
      if (other == along) continue;
      call.require(equal(piece.shape[other], shape[other]), "sizes {} and {} differ on axis {}",
                   {shape[other], piece.shape[other], other});
      if (piece.shape[other].size() < shape[other].size() || piece.shape[other].as_integer()) {
        shape[other] = piece.shape[other];
      }
    }
    ends.push_back((ends.empty() ? Term(0) : ends.back()) + piece.shape[along]);
  }
  const std::vector pieces(call.operands.begin(), call.operands.end());
  return {call[0].element, with(shape, along, ends.back()), [=](const Index& index) {
            const auto read_piece = [&](std::size_t i) {
              return pieces[i](with(index, along, index[along] - (i == 0 ? Term(0) : ends[i - 1])));
            };
            Term result = read_piece(pieces.size() - 1);
            for (std::size_t i = pieces.size() - 1; i-- > 0;) {
              result = ite(less(index[along], ends[i]), read_piece(i), result);
            }
            return result;
          }};
}

SymbolicTensor define_gather(Call& call) {
  const int along = call.axis();
  const SymbolicTensor& indices = call[1];
  const Shape& from = call[0].shape;
  const Term length = from[along];
  call.require_everywhere(
      indices.shape,
      [=](const Index& index) { return within(indices(index) + length, 2 * length); },
      "an index is out of range");
  const Shape shape = joined(joined(part(from, 0, along), indices.shape), part(from, along + 1));
  return view(call[0], shape, [=](const Index& index) {
    const int after = along + indices.rank();
    const Term picked = indices(part(index, along, after));
    const Term position = ite(less(picked, 0), picked + length, picked);
    return joined(joined(part(index, 0, along), {position}), part(index, after));
  });
}

SymbolicTensor define_expand(Call& call) {
  const Shape& shape = call.op.terms("shape");
  call.require_stretches(call[0].shape, shape);
  return view(call[0], shape, [=, from = call[0].shape](const Index& index) {
    return broadcast_index(from, shape, index);
  });
}

// Tile and Upsample: each axis grows by a factor.
SymbolicTensor repeated(Call& call, const Terms& factors, bool each_element) {
  const Shape& from = call[0].shape;
  Shape shape;
  for (std::size_t i = 0; i < from.size(); ++i) shape.push_back(from[i] * factors[i]);
  return view(call[0], shape, [=](Index index) {
    for (std::size_t i = 0; i < from.size(); ++i) {
      if (factors[i] == Term(1)) continue;
      index[i] = each_element ? floor_div_nonzero(index[i], factors[i])
                              : modulo_nonzero(index[i], from[i]);
    }
    return index;
  });
}

SymbolicTensor define_pad(Call& call) {
  const SymbolicTensor& x = call[0];
  const Terms& pads = call.op.terms("pads");
  Shape shape;
  for (int i = 0; i < x.rank(); ++i) {
    const Term kept = x.shape[i] + min(pads[i], 0) + min(pads[i + x.rank()], 0);
    call.require(at_most(0, kept), "more is cropped than the {} entries there are", {x.shape[i]});
    shape.push_back(x.shape[i] + pads[i] + pads[i + x.rank()]);
  }
  Term fill = call.op.term("value");
  if (is_float(x.element)) {
    fill = to_real(fill);
  } else if (fill.sort() != sort_of(x.element)) {
    const auto known = evaluate(fill);
    call.require(known.has_value(), "the value does not have the operand's type");
    fill = to_term(convert(known.value_or(0.0), x.element));
  }
  return {x.element, shape, [=](Index index) {
            Term inside = truth(true);
            for (int i = 0; i < x.rank(); ++i) {
              if (pads[i] == Term(0) && pads[i + x.rank()] == Term(0)) continue;
              index[i] = index[i] - pads[i];
              inside = inside && within(index[i], x.shape[i]);
            }
            return ite(inside, x(index), fill);
          }};
}

// A tensor without operands, whose formula is converted to the `type` attribute's sort.
SymbolicTensor generated(Call& call, Shape shape, const SymbolicTensor::Formula& formula) {
  const auto element = static_cast<ElementType>(call.op.integer("type"));
  return {element, std::move(shape), [=](const Index& index) {
            const Term value = formula(index);
            if (value.sort() == sort_of(element)) return value;
            if (is_float(element)) return to_real(value);
            if (element == ElementType::boolean) return !equal(value, 0);
            if (value.sort() == Sort::boolean) return ite(value, 1, 0);
            const auto known = evaluate(value);
            return known ? to_term(convert(*known, element))
                         : apply("to_int64", Sort::integer, {value});
          }};
}

SymbolicTensor define_sizes(Call& call) {
  const Shape& shape = call.op.terms("shape");
  const Terms& values = call.op.terms("values");
  call.require(product(shape) == Term(std::ssize(values)), "the values do not fill the shape");
  return generated(call, shape, [=](const Index& index) {
    const Term position = flat_position(index, shape, 0, static_cast<int>(shape.size()));
    Term result = values.empty() ? Term(0) : values.back();
    for (std::int64_t i = std::ssize(values) - 1; i-- > 0;)
      result = ite(equal(position, i), values[i], result);
    return result;
  });
}

SymbolicTensor define_table(Call& call) {
  return generated(call, call.op.terms("shape"),
                   [value = call.op.term("value")](const Index& index) {
                     Terms symbols;
                     for (int i = 0; i < std::ssize(index); ++i) symbols.push_back(table_index(i));
                     return substitute(value, [&](Term term) -> std::optional<Term> {
                       const auto found = std::ranges::find(symbols, term);
                       if (found == symbols.end()) return std::nullopt;
                       return index[found - symbols.begin()];
                     });
                   });
}

SymbolicTensor define_range(Call& call) {
  return generated(call, {call.op.term("count")}, [op = call.op](const Index& index) {
    return op.term("start") + index[0] * op.term("step");
  });
}

}  // namespace

void add_movement_operators(Table& table) {
  using enum AttributeKind;
  const std::vector one = {Role::data};
  const AttributeSpec type{"type", element_type};
  const AttributeSpec shape{"shape", sizes};
  const std::vector<AttributeSpec> run = {
      {"start", integer, Term(0)}, {"count", size}, {"step", integer, Term(1)}};
  const std::size_t first = table.size();
  table.push_back({"Reshape", one, {shape}, {}, define_reshape});
  table.push_back({"Transpose", one, {{"perm", permutation}}, {}, define_transpose});
  table.push_back({"Slice", one, {{"axis", axis}, run[0], run[1], run[2]}, {}, define_slice});
  table.push_back({"Concat", one, {{"axis", axis}}, {}, define_concat, {}, true});
  table.push_back(
      {"Gather", {Role::data, Role::indices}, {{"axis", axis, Term(0)}}, {}, define_gather});
  const std::size_t first_repeating = table.size();
  table.push_back({"Expand", one, {shape}, {}, define_expand});
  table.push_back({"Tile", one, {{"repeats", per_axis}}, {}, [](Call& call) {
                     return repeated(call, call.op.terms("repeats"), false);
                   }});
  table.push_back({"Upsample", one, {{"scales", per_axis}}, {}, [](Call& call) {
                     return repeated(call, call.op.terms("scales"), true);
                   }});
  for (std::size_t i = first; i < table.size(); ++i) {
    table[i].classes.emplace_back("Movement");
    table[i].traits = {.effect = Effect::moves, .repeats = i >= first_repeating};
  }
  table.push_back({"Pad",
                   one,
                   {{"pads", axis_pads}, real_attribute("value", 0)},
                   {},
                   define_pad,
                   {Effect::fills}});
  table.push_back({"Range",
                   {},
                   {type, run[0], run[1], run[2]},
                   {},
                   define_range,
                   {.effect = Effect::ignores, .data_operands = 0, .repeats = true}});
  table.push_back(
      {"Sizes", {}, {type, shape, {"values", integers}}, {}, define_sizes, {Effect::ignores}});
  table.push_back({"Table",
                   {},
                   {type, shape, {"value", AttributeKind::real}},
                   {},
                   define_table,
                   {Effect::fills}});
}

}  // namespace onnxsat::tensor
