// Between float32 and 8 bits, with one constant scale and zero point, which are attributes here.
// Class: Quantizing. Other forms stay opaque.

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

// The least of the 256 levels.
int require_levels(Call& call, ElementType element) {
  call.require(element == ElementType::int8 || element == ElementType::uint8,
               "it is modelled for int8 and uint8 only");
  const int least = element == ElementType::int8 ? -128 : 0;
  const Term zero = call.op.term("zero_point");
  call.require(within(zero - least, 256), "the zero point {} is out of range", {zero});
  return least;
}

SymbolicTensor define_quantize(Call& call) {
  call.require(call[0].element == ElementType::float32, "it is modelled for float32 only");
  const auto to = static_cast<ElementType>(call.op.integer("to"));
  const int least = require_levels(call, to);
  return {to, call[0].shape, [=, x = call[0], op = call.op](const Index& index) {
            const Term level = round_to_even(x(index) / op.term("scale")) + op.term("zero_point");
            return apply("to_" + to_string(to), Sort::integer,
                         {min(max(level, least), least + 255)});
          }};
}

SymbolicTensor define_dequantize(Call& call) {
  require_levels(call, call[0].element);
  return {ElementType::float32, call[0].shape, [x = call[0], op = call.op](const Index& index) {
            return to_real(x(index) - op.term("zero_point")) * op.term("scale");
          }};
}

}  // namespace

void add_quantizing_operators(Table& table) {
  const AttributeSpec scale = real_attribute("scale", 1);
  const AttributeSpec zero{"zero_point", AttributeKind::integer, Term(0)};
  const AttributeSpec to{"to", AttributeKind::element_type};
  table.push_back({"QuantizeLinear",
                   {Role::data},
                   {scale, zero, to},
                   {"Quantizing"},
                   define_quantize,
                   {Effect::steps}});
  table.push_back({"DequantizeLinear",
                   {Role::data},
                   {scale, zero},
                   {"Quantizing"},
                   define_dequantize,
                   {.effect = Effect::curves, .dequantizes = true}});
}

}  // namespace onnxsat::tensor
