// Operators that give back their operand, and only add to what a graph needs to be valid.
//
//   Checked<holds>(X)   needs a condition on sizes, such as one that a fused kernel has
//   Known<values>(X)    needs the elements of X to be these terms, in row-major order

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

SymbolicTensor define_checked(Call& call) {
  const Term holds = call.op.term("holds");
  call.require(holds.sort() == Sort::boolean, "it has no condition");
  call.require(holds, "it does not take operands of these sizes");
  return call[0];
}

SymbolicTensor define_known(Call& call) {
  const SymbolicTensor& x = call[0];
  const Op sizes = make_op("Sizes",
                           {{"type", Term(static_cast<int>(x.element))},
                            {"shape", x.shape},
                            {"values", call.op.terms("values")}},
                           0);
  const Meaning listed = meaning(sizes, std::span<const SymbolicTensor>());
  call.require(!listed.never_valid(), "the values do not fill the shape");
  call.require_everywhere(
      x.shape, [x, known = listed.result](const Index& i) { return equal(x(i), known(i)); },
      "an element has another value");
  return x;
}

}  // namespace

void add_conditioning_operators(Table& table) {
  using enum AttributeKind;
  const Traits moves = {.effect = Effect::moves, .elementwise = true};
  table.push_back({"Checked", {Role::data}, {{"holds", real}}, {}, define_checked, moves});
  table.push_back({"Known", {Role::data}, {{"values", integers}}, {}, define_known, moves});
}

}  // namespace onnxsat::tensor
