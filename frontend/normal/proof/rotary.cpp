// The RotaryEmbedding of ONNX and of ONNX Runtime. The plainest form becomes the table's entry.

#include "frontend/normal/proof/composing.h"

namespace onnxsat::frontend::translation {
namespace {

// Turns the first pairs of each head of the first operand, by angles of [batch, tokens, pairs].
ValueId rotated(Source& node, ValueId cos, ValueId sin, Term heads) {
  const Shape shape = node.shape();
  const bool is_flat = shape.size() == 3;
  const bool interleaved = is_set(node, "interleaved");
  const Term turned = node.integer("rotary_embedding_dim", 0);
  require(is_float(node.element()) && (is_flat ? heads.bounds().greatest > 0 : shape.size() == 4));
  const Term width = is_flat ? floor_div(shape[2], heads) : shape[3];
  if (is_flat && !interleaved && (turned == Term(0) || turned == width))
    return node.add("RotaryEmbedding", {node.input(0), cos, sin}, {{"num_heads", heads}});

  const Shape split = is_flat ? Shape{shape[0], shape[1], heads, width} : shape;
  const Term tokens = split[is_flat ? 1 : 2];
  const Term count = turned == Term(0) ? width : turned;
  const Term pairs = floor_div(count, 2);
  ValueId x = node.checked(node.input(0), equal(2 * pairs, count) && at_most(count, width));
  if (is_flat) x = node.reshape(node.checked(x, equal(heads * width, shape[2])), split);
  const auto times = [&](ValueId part, ValueId angles) {
    angles =
        node.checked(angles, all_equal(sizes_of(node, angles), Shape{shape[0], tokens, pairs}));
    const Shape spread =
        is_flat ? Shape{shape[0], tokens, 1, pairs} : Shape{shape[0], 1, tokens, pairs};
    return node.add("Mul", {part, node.reshape(angles, spread)});
  };
  const Term step = interleaved ? 2 : 1;
  const ValueId first = sliced(node, x, 3, 0, pairs, step);
  const ValueId second = sliced(node, x, 3, interleaved ? Term(1) : pairs, pairs, step);
  Results pieces = {node.add("Sub", {times(first, cos), times(second, sin)}),
                    node.add("Add", {times(second, cos), times(first, sin)})};
  if (interleaved) {
    for (ValueId& piece : pieces)
      piece = node.reshape(piece, {split[0], split[1], split[2], pairs, 1});
    const ValueId paired = node.add("Concat", pieces, {{"axis", Term(4)}});
    pieces = {node.reshape(paired, {split[0], split[1], split[2], count})};
  }
  if (count != width) pieces.push_back(sliced(node, x, 3, count, width - count));
  return node.reshape(node.add("Concat", pieces, {{"axis", Term(3)}}), shape);
}

// Whether the positions count the rows of a table, as spell_fused.cpp writes them.
bool counts_rows(Source& node, ValueId positions, Term rows) {
  if (product(sizes_of(node, positions)) != rows) return false;
  if (const auto& data = node.draft.graph[positions].data) {
    for (std::int64_t i = 0; i < data->count(); ++i) {
      if (data->at(i) != tensor::Scalar(i)) return false;
    }
    return node.draft.is_constant(positions);
  }
  const tensor::Node* maker = maker_of(node, positions);
  if (maker != nullptr && maker->op.is("Reshape")) maker = maker_of(node, maker->inputs[0]);
  return maker != nullptr && maker->op.is("Range") && maker->op.term("start") == Term(0) &&
         maker->op.term("step") == Term(1);
}

// The rows of operand `table` at the positions. The kernel reads outside it for a negative one,
// and wants a row for each token.
ValueId angles_at(Source& node, std::size_t table, ValueId positions) {
  const Shape given = node.shape(table);
  const Shape places = sizes_of(node, positions);
  require(given.size() == 2 && places.size() == 2 &&
          type_of(node, positions) == ElementType::int64);
  const Shape shape = {places[0], places[1], given[1]};
  if (counts_rows(node, positions, given[0])) {
    const tensor::Node* maker = maker_of(node, node.input(table));
    const bool was_flattened =
        maker != nullptr && maker->op.is("Reshape") && sizes_of(node, maker->inputs[0]) == shape;
    return was_flattened ? maker->inputs[0] : node.reshape(node.input(table), shape);
  }
  const ValueId is_negative = node.add("Less", {positions, scalar_like(node, positions, 0)});
  const ValueId outside = formula_table(node, ElementType::int64, {}, given[0]);
  return node.add("Gather", {node.checked(node.input(table), at_most(places[1], given[0])),
                             node.add("Where", {is_negative, outside, positions})});
}

ValueId rotated_by_position(Source& node, std::size_t tables, ValueId positions, Term heads) {
  const ValueId cos = angles_at(node, tables, positions);
  const ValueId sin = angles_at(node, tables + 1, positions);
  return rotated(node, cos,
                 node.checked(sin, all_equal(node.shape(tables), node.shape(tables + 1))), heads);
}

}  // namespace

Results standard_rotary_embedding(Source& node) {
  const Term heads = node.integer("num_heads", 0);
  require(node.rank() != 4 || heads == Term(0) || heads == node.shape()[1]);
  if (node.has(3)) return {rotated_by_position(node, 1, node.input(3), heads)};
  return {rotated(node, node.input(1), node.input(2), heads)};
}

Results runtime_rotary_embedding(Source& node) {
  require_signature(node, 4, {"interleaved", "num_heads", "rotary_embedding_dim"});
  require(node.rank() >= 3 && node.shape(2).size() == 2);
  // A single position is an offset for all tokens.
  const Term tokens = node.shape()[node.rank() - 2];
  require(node.shape(1) != Shape{1, 1} || (tokens == Term(1) && node.shape()[0] == Term(1)));
  Term heads = node.integer("num_heads", 0);
  require(node.rank() != 4 || heads == Term(0) || heads == node.shape()[1]);
  if (heads == Term(0)) {
    require(node.integer("rotary_embedding_dim", 0) == 0);
    heads = floor_div(node.shape()[2], 2 * node.shape(2)[1]);
  }
  return {rotated_by_position(node, 2, node.input(1), heads)};
}

}  // namespace onnxsat::frontend::translation
