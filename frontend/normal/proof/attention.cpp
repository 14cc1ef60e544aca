// The attention operators of ONNX and of ONNX Runtime. Where the heads lie side by side they become
// the table's Attention. With an axis for the heads, or a cache, they are spelled out.

#include "frontend/normal/proof/composing.h"

namespace onnxsat::frontend::translation {
namespace {

// Each operand is [batch, tokens, heads * width], or [batch, heads, tokens, width].
struct Attending {
  ValueId queries;
  ValueId keys;
  ValueId values;
  // Of those that lie side by side.
  Term query_heads;
  Term key_heads;
  // Nothing for the inverse root of a head's width.
  std::optional<Term> scale;
  // Each is added to the scores.
  Results masks;
  bool is_causal = false;
};

ValueId with_head_axis(Source& node, ValueId x, Term heads) {
  const Shape shape = sizes_of(node, x);
  if (shape.size() == 4) return x;
  require(shape.size() == 3 && heads.as_integer() > 0);
  const Term width = floor_div(shape[2], heads);
  x = node.checked(x, equal(width * heads, shape[2]) && at_most(1, width));
  return transposed(node, node.reshape(x, {shape[0], shape[1], heads, width}), {0, 2, 1, 3});
}

Term scale_for(const Attending& call, Term width) {
  if (call.scale) return *call.scale;
  if (const auto number = width.as_integer()) {
    require(*number > 0);
    return tensor::real(1 / std::sqrt(static_cast<float>(*number)));
  }
  return inverse(apply("sqrt", tensor::Sort::real, {to_real(width)}));
}

// The sum of the masks, each of which must have an entry for each query and key.
std::optional<ValueId> whole_mask(Source& node, const Attending& call, const Shape& scores) {
  Results masks;
  for (const ValueId mask : call.masks) {
    const Shape shape = sizes_of(node, mask);
    require(shape.size() >= 2 && shape.size() <= 4);
    Shape padded(4 - shape.size(), 1);
    padded.append_range(shape);
    Term fits = all_equal(std::span(padded).last(2), std::span(scores).last(2));
    for (const int i : {0, 1}) fits = fits && (equal(padded[i], 1) || equal(padded[i], scores[i]));
    const ValueId valid = node.checked(mask, fits);
    masks.push_back(shape.size() == 4 ? valid : node.reshape(valid, padded));
  }
  if (call.is_causal) {
    const Term is_seen = at_most(tensor::table_index(3), tensor::table_index(2));
    masks.push_back(formula_table(node, type_of(node, call.queries), {1, 1, scores[2], scores[3]},
                                  ite(is_seen, tensor::real(0), tensor::real(-HUGE_VAL))));
  }
  if (masks.empty()) return std::nullopt;
  return masks.size() == 1 ? masks[0] : node.add("Sum", masks);
}

ValueId attend_side_by_side(Source& node, const Attending& call) {
  require(call.query_heads.as_integer() > 0);
  const Shape queries = sizes_of(node, call.queries);
  const Shape scores = {queries[0], call.query_heads, queries[1], sizes_of(node, call.keys)[1]};
  Results operands = {call.queries, call.keys, call.values};
  if (const auto mask = whole_mask(node, call, scores)) operands.push_back(*mask);
  return node.add("Attention", operands,
                  {{"q_num_heads", call.query_heads},
                   {"kv_num_heads", call.key_heads},
                   {"scale", scale_for(call, floor_div(queries[2], call.query_heads))}});
}

// Keys or values, with each head repeated for the queries that share it.
ValueId for_each_query_head(Source& node, ValueId x, const Shape& queries) {
  const Shape shape = sizes_of(node, x);
  x = node.checked(x, equal(shape[0], queries[0]));
  if (shape[1] == queries[1]) return x;
  const Term sharing = floor_div(queries[1], shape[1]);
  x = node.checked(x, equal(sharing * shape[1], queries[1]));
  x = node.reshape(x, {shape[0], shape[1], 1, shape[2], shape[3]});
  x = node.add("Expand", {x}, {{"shape", Shape{shape[0], shape[1], sharing, shape[2], shape[3]}}});
  return node.reshape(x, {shape[0], queries[1], shape[2], shape[3]});
}

// The result is laid out as the queries are.
ValueId attend(Source& node, const Attending& call) {
  const auto is_flat = [&](ValueId id) { return sizes_of(node, id).size() == 3; };
  if (is_flat(call.queries) && is_flat(call.keys) && is_flat(call.values))
    return attend_side_by_side(node, call);
  const ValueId q = with_head_axis(node, call.queries, call.query_heads);
  const ValueId k = with_head_axis(node, call.keys, call.key_heads);
  ValueId v = with_head_axis(node, call.values, call.key_heads);
  const Shape shape = sizes_of(node, q);
  require(is_float(type_of(node, q)));
  v = node.checked(v, equal(sizes_of(node, v)[1], sizes_of(node, k)[1]));
  ValueId scores =
      node.add("MatMul", {q, transposed(node, for_each_query_head(node, k, shape), {0, 1, 3, 2})});
  scores = node.add("Mul",
                    {scores, formula_table(node, type_of(node, q), {}, scale_for(call, shape[3]))});
  if (const auto mask = whole_mask(node, call, sizes_of(node, scores)))
    scores = node.add("Add", {scores, *mask});
  const ValueId mixed =
      node.add("MatMul", {node.add("Softmax", {scores}), for_each_query_head(node, v, shape)});
  if (!is_flat(call.queries)) return mixed;
  return node.reshape(transposed(node, mixed, {0, 2, 1, 3}),
                      {shape[0], shape[2], shape[1] * sizes_of(node, v)[3]});
}

// Puts the two operands from `past` on before the keys and values. Returns the result, and the
// cache as it is then if the node gives it.
Results attend_with_cache(Source& node, Attending call, std::size_t past) {
  require(node.has(past) == node.has(past + 1));
  if (!node.has(past) && !is_read(node, 1) && !is_read(node, 2)) return {attend(node, call)};
  require(node.used.size() >= 3);
  const auto extended = [&](std::size_t i, ValueId latest) {
    latest = with_head_axis(node, latest, call.key_heads);
    if (!node.has(i)) return node.add("Identity", {latest});
    return node.add("Concat", {node.input(i), latest}, {{"axis", Term(2)}});
  };
  call.keys = extended(past, call.keys);
  call.values = extended(past + 1, call.values);
  return {attend(node, call), call.keys, call.values};
}

// ONNX Runtime reads a scale of 0 as the usual one.
Attending runtime_heads(const Source& node) {
  require(!is_set(node, "unidirectional") && node.op.integer("num_heads") > 0);
  const Term heads = node.op.term("num_heads");
  const Term scale = real_or(node, "scale", 0);
  return {.query_heads = heads,
          .key_heads = heads,
          .scale = scale.as_real() == 0 ? std::nullopt : std::optional(scale)};
}

// Operand `padding` has a row of flags for each sequence, and operand `bias` is added as it is.
void add_runtime_masks(Source& node, Attending& call, std::size_t padding, std::size_t bias) {
  if (node.has(bias)) {
    require(node.shape(bias).size() == 4);
    call.masks.push_back(node.input(bias));
  }
  if (!node.has(padding)) return;
  const ValueId flags = node.input(padding);
  const Shape shape = node.shape(padding);
  require(shape.size() == 2 && type_of(node, flags) == ElementType::int32);
  // The kernel reads other shapes, and one with a single column, in other ways.
  const Shape queries = sizes_of(node, call.queries);
  require(shape[0] == queries[0] && sizes_of(node, call.keys).size() == 3);
  require(shape[1] == sizes_of(node, call.keys)[1]);
  const double filter = required(real_or(node, "mask_filter_value", -10000).as_real());
  const ValueId mask = node.add(
      "Where", {node.add("Greater", {flags, scalar_like(node, flags, 0)}),
                scalar_like(node, call.queries, 0), scalar_like(node, call.queries, filter)});
  call.masks.push_back(node.add("Expand", {node.reshape(mask, {shape[0], 1, 1, shape[1]})},
                                {{"shape", Shape{shape[0], 1, queries[1], shape[1]}}}));
}

}  // namespace

// A mask of truths stays opaque: ONNX and ONNX Runtime differ on a row that it hides entirely.
Results standard_attention(Source& node) {
  require_signature(node, 6, {"is_causal", "kv_num_heads", "q_num_heads", "scale"});
  require(node.rank() >= 3 && node.shape(1).size() == node.shape().size() &&
          node.shape(2).size() == node.shape().size());
  Attending call{node.input(0), node.input(1), node.input(2), node.integer("q_num_heads", 0),
                 node.integer("kv_num_heads", 0)};
  if (node.rank() == 4) {
    require(call.query_heads == Term(0) || call.query_heads == node.shape()[1]);
    require(call.key_heads == Term(0) || call.key_heads == node.shape(1)[1]);
  }
  if (node.op.find("scale") != nullptr) call.scale = real_or(node, "scale", 1);
  require(!call.scale || call.scale->as_real() > 0);
  if (node.has(3)) call.masks.push_back(node.input(3));
  call.is_causal = is_set(node, "is_causal");
  const Term queries = node.shape()[node.rank() - 2];
  // Unlike ONNX, ONNX Runtime lets a lone query see all keys.
  const bool agree = queries == node.shape(1)[node.rank() - 2] || queries.bounds().least > 1;
  require(!call.is_causal || (agree && !node.has(4)));
  // Beside heads that lie side by side, it reads past the end of a mask that has one row for all.
  const Shape mask = node.has(3) ? node.shape(3) : Shape{};
  require(node.rank() != 3 || mask.size() < 2 || mask[mask.size() - 2] == queries);
  return attend_with_cache(node, call, 4);
}

Results multi_head_attention(Source& node) {
  require_signature(node, 8, {"mask_filter_value", "num_heads", "scale", "unidirectional"});
  Attending call = runtime_heads(node);
  Results operands = {node.input(0), node.input(1), node.input(2)};
  require(node.rank() == 3 && node.shape(1).size() == node.shape(2).size());
  if (node.shape(1).size() != 3) {
    require(node.shape(1).size() == 4 && !node.has(3) && !node.has(6) && node.used.size() == 1);
    require(node.shape(1)[1] == call.key_heads && node.shape(2)[1] == call.key_heads);
  }
  if (node.has(3)) {
    const ValueId biases =
        shaped_input(node, 3, {node.shape(0)[2] + node.shape(1)[2] + node.shape(2)[2]});
    Term start = 0;
    for (ValueId& operand : operands) {
      const Term count = sizes_of(node, operand)[2];
      operand = node.add("Add", {operand, sliced(node, biases, 0, start, count)});
      start = start + count;
    }
  }
  call.queries = operands[0];
  call.keys = operands[1];
  call.values = operands[2];
  add_runtime_masks(node, call, 4, 5);
  return attend_with_cache(node, call, 6);
}

// com.microsoft's Attention, which projects one input to queries, keys and values itself.
Results projected_attention(Source& node) {
  require_signature(
      node, 6, {"mask_filter_value", "num_heads", "qkv_hidden_sizes", "scale", "unidirectional"});
  require(node.rank() == 3 && node.shape(1).size() == 2 && !node.has(4));
  Attending call = runtime_heads(node);
  const Term columns = node.shape(1)[1];
  const Terms widths = node.op.find("qkv_hidden_sizes") != nullptr
                           ? node.op.terms("qkv_hidden_sizes")
                           : Terms(3, floor_div(columns, 3));
  require(widths.size() == 3);
  const ValueId weights = node.checked(node.input(1), equal(add(widths), columns));
  const ValueId projected = node.add(
      "Add", {node.add("MatMul", {node.input(0), weights}), shaped_input(node, 2, {columns})});
  call.queries = sliced(node, projected, 2, 0, widths[0]);
  call.keys = sliced(node, projected, 2, widths[0], widths[1]);
  call.values = sliced(node, projected, 2, widths[0] + widths[1], widths[2]);
  add_runtime_masks(node, call, 3, 5);
  return {attend(node, call)};
}

}  // namespace onnxsat::frontend::translation
