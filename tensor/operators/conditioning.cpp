// Operators that give back the elements of their operand, and only tell a proof something.
//
//   Checked<holds>(X)   needs a condition on sizes, such as one that a fused kernel has
//   Known<values>(X)    needs the elements of X to be these terms, in row-major order
//   Retyped<to>(X)      a Cast to a float whose rounding is left out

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

SymbolicTensor define_retyped(Call& call) {
  call.require_numbers();
  const auto to = static_cast<ElementType>(call.op.integer("to"));
  call.require(is_float(to), "it gives floats only");
  return {to, call[0].shape, [x = call[0]](const Index& index) { return to_real(x(index)); }};
}

}  // namespace

void add_conditioning_operators(Table& table) {
  using enum AttributeKind;
  const Traits moves = {.effect = Effect::moves, .elementwise = true};
  table.push_back({"Checked", {Role::data}, {{"holds", real}}, {}, define_checked, moves});
  table.push_back({"Known", {Role::data}, {{"values", integers}}, {}, define_known, moves});
  table.push_back({"Retyped", {Role::data}, {{"to", element_type}}, {}, define_retyped, moves});
}

}  // namespace onnxsat::tensor
