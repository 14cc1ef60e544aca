// Attention and rotary embedding, in the form whose heads lie side by side on the last axis:
// [batch, tokens, heads * width]. It is the one that needs no Transpose around it.

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

// The width of one head.
Term head_width(Call& call, const SymbolicTensor& x, Term heads) {
  call.require(x.rank() == 3, "an operand has rank {}, not 3", {x.rank()});
  call.require(at_most(1, heads), "there are no heads");
  const Term width = floor_div_nonzero(x.shape[2], heads);
  call.require(equal(width * heads, x.shape[2]) && at_most(1, width),
               "{} features do not make {} heads", {x.shape[2], heads});
  return width;
}

// The mask is added to the scores. It is a scalar, or has an entry for each query and key.
SymbolicTensor define_attention(Call& call) {
  call.require_floats();
  const SymbolicTensor& q = call[0];
  const SymbolicTensor& k = call[1];
  const SymbolicTensor& v = call[2];
  const SymbolicTensor& mask = call[3];
  const Term heads = call.op.term("q_num_heads");
  const Term groups = call.op.term("kv_num_heads");
  const Term scale = call.op.term("scale");
  const Term depth = head_width(call, q, heads);
  call.require(equal(head_width(call, k, groups), depth), "queries and keys differ in width");
  const Term width = head_width(call, v, groups);
  const Term sharing = floor_div_nonzero(heads, groups);
  call.require(equal(sharing * groups, heads), "{} heads do not make {} groups", {heads, groups});
  call.require(equal(q.shape[0], k.shape[0]) && all_equal(part(k.shape, 0, 2), part(v.shape, 0, 2)),
               "queries, keys and values do not match");
  const Shape scores = {q.shape[0], heads, q.shape[1], k.shape[1]};
  call.require_stretches(mask.shape, scores);
  if (mask.rank() > 0) {
    call.require(mask.rank() == 4, "the mask has rank {}, not 4", {mask.rank()});
    call.require(all_equal(part(mask.shape, 2), part(scores, 2)), "the mask is not complete");
  }
  return {q.element, with(q.shape, 2, heads * width), [=](const Index& index) {
            const Term batch = index[0];
            const Term head = floor_div_nonzero(index[2], width);
            const Term group = floor_div_nonzero(head, sharing);
            const auto weight = [&](const Terms& key) {
              const Term dot = sum({depth}, [&](const Terms& d) {
                return q({batch, index[1], head * depth + d[0]}) *
                       k({batch, key[0], group * depth + d[0]});
              });
              const Index place = {batch, head, index[1], key[0]};
              return apply("exp", Sort::real,
                           {scale * dot + mask(broadcast_index(mask.shape, scores, place))});
            };
            const Term total = sum({k.shape[1]}, weight);
            const Term feature = group * width + modulo_nonzero(index[2], width);
            return sum({k.shape[1]}, [&](const Terms& key) {
              return weight(key) / total * v({batch, key[0], feature});
            });
          }};
}

// Each head's first half is paired with its second, and each pair is turned by an angle.
SymbolicTensor define_rotary_embedding(Call& call) {
  call.require_floats();
  const SymbolicTensor& x = call[0];
  const Term half = head_width(call, x, 2 * call.op.term("num_heads"));
  for (const SymbolicTensor& angles : call.operands.subspan(1))
    call.require(all_equal(angles.shape, with(x.shape, 2, half)),
                 "an angle for each pair is needed");
  return {x.element, x.shape, [x, half, cos = call[1], sin = call[2]](const Index& index) {
            const Term feature = modulo_nonzero(index[2], 2 * half);
            const Term is_first = less(feature, half);
            const Index pair = with(index, 2, ite(is_first, feature, feature - half));
            const Term partner = ite(is_first, -x(with(index, 2, index[2] + half)),
                                     x(with(index, 2, index[2] - half)));
            return x(index) * cos(pair) + partner * sin(pair);
          }};
}

}  // namespace

void add_attention_operators(Table& table) {
  using enum AttributeKind;
  table.push_back(
      {.name = "Attention",
       .operands = std::vector(4, Role::data),
       .attributes = {{"kv_num_heads", size}, {"q_num_heads", size}, real_attribute("scale", 1)},
       .define = define_attention,
       // It has two products, which count alike in any spelling.
       .traits = {.effect = Effect::weighs, .work = Work::attention},
       .zero_bias = [](const Op&, std::span<const Shape>) { return Shape(); }});
  table.push_back({"RotaryEmbedding",
                   std::vector(3, Role::data),
                   {{"num_heads", size}},
                   {},
                   define_rotary_embedding,
                   {Effect::weighs}});
}

}  // namespace onnxsat::tensor
