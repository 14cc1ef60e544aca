// Matrix products.

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

void require_inner(Call& call, Term columns, Term rows) {
  call.require(equal(columns, rows), "{} columns meet {} rows", {columns, rows});
}

// A vector is a row on the left and a column on the right, and leaves no axis in the result.
SymbolicTensor define_matmul(Call& call) {
  call.require_numbers();
  const SymbolicTensor& a = call[0];
  const SymbolicTensor& b = call[1];
  call.require(a.rank() > 0 && b.rank() > 0, "an operand is a scalar");
  const Shape a_batch = part(a.shape, 0, std::max(a.rank() - 2, 0));
  const Shape b_batch = part(b.shape, 0, std::max(b.rank() - 2, 0));
  const Shape batch = call.broadcast_shapes(a_batch, b_batch);
  const Term inner = a.shape.back();
  require_inner(call, inner, b.shape[b_batch.size()]);
  Shape shape = batch;
  if (a.rank() > 1) shape.push_back(a.shape[a.rank() - 2]);
  if (b.rank() > 1) shape.push_back(b.shape.back());
  return {a.element, shape, [=](const Index& index) {
            return sum({inner}, [&](const Terms& k) {
              Index left = broadcast_index(a_batch, batch, index);
              Index right = joined(broadcast_index(b_batch, batch, index), k);
              if (a.rank() > 1) left.push_back(index[batch.size()]);
              if (b.rank() > 1) right.push_back(index.back());
              return a(joined(left, k)) * b(right);
            });
          }};
}

SymbolicTensor define_gemm(Call& call) {
  call.require_floats();
  const SymbolicTensor& a = call[0];
  const SymbolicTensor& b = call[1];
  const SymbolicTensor& c = call[2];
  call.require(a.rank() == 2 && b.rank() == 2, "the operands have ranks {} and {}, not 2",
               {a.rank(), b.rank()});
  const auto flip_a = call.op.integer("transA");
  const auto flip_b = call.op.integer("transB");
  const Term inner = a.shape[1 - flip_a];
  require_inner(call, inner, b.shape[flip_b]);
  const Shape shape = {a.shape[flip_a], b.shape[1 - flip_b]};
  call.require(c.rank() <= 2, "the bias has rank {}", {c.rank()});
  if (c.rank() > 0) {
    call.require(equal(c.shape.back(), shape[1]) || equal(c.shape.back(), 1),
                 "the bias has {} entries for {} columns", {c.shape.back(), shape[1]});
  }
  if (c.rank() == 2) {
    call.require(equal(c.shape[0], shape[0]) || equal(c.shape[0], 1),
                 "the bias has {} rows for {} rows", {c.shape[0], shape[0]});
  }
  return {a.element, shape, [=, op = call.op](const Index& index) {
            const Term dot = sum({inner}, [&](const Terms& k) {
              return a(flip_a != 0 ? Index{k[0], index[0]} : Index{index[0], k[0]}) *
                     b(flip_b != 0 ? Index{index[1], k[0]} : Index{k[0], index[1]});
            });
            return op.term("alpha") * dot +
                   op.term("beta") * c(broadcast_index(c.shape, shape, index));
          }};
}

double gemm_gain(const Op& op, Traits::Operands x) {
  const double weights = x[1].is_bounded() ? x[1].magnitude() : 1;
  return weights * std::abs(op.term("alpha").as_real().value_or(HUGE_VAL));
}

}  // namespace

void add_linear_operators(Table& table) {
  const Traits multiplying = {.effect = Effect::weighs, .work = Work::product};
  table.push_back({"MatMul", {Role::data, Role::data}, {}, {}, define_matmul, multiplying});
  table.push_back({.name = "Gemm",
                   .operands = {Role::data, Role::data, Role::data},
                   .attributes = {real_attribute("alpha", 1),
                                  real_attribute("beta", 1),
                                  {"transA", AttributeKind::flag, Term(0)},
                                  {"transB", AttributeKind::flag, Term(0)}},
                   .define = define_gemm,
                   .traits = {.effect = Effect::weighs, .gain = gemm_gain, .work = Work::product},
                   .zero_bias = [](const Op&, std::span<const Shape>) { return Shape(); }});
}

}  // namespace onnxsat::tensor
