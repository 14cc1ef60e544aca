#include "frontend/normal/certain_sizes.h"

#include <string_view>

#include "tensor/traits.h"

namespace onnxsat::frontend {
namespace {

// Whether the attribute is there, and is not one that does nothing.
bool has_effect(const tensor::Op& op, std::string_view name) {
  const tensor::AttributeValue* value = op.find(name);
  if (value == nullptr || *value == tensor::AttributeValue(tensor::Term(0))) return false;
  if (const auto* list = std::get_if<tensor::Terms>(value))
    return *list != tensor::Terms(list->size(), 1);
  const auto* text = std::get_if<std::string>(value);
  return text == nullptr || *text != "NOTSET";
}

}  // namespace

Certainty certainty_of(const tensor::Op& op, std::span<const Operand> operands) {
  using enum Certainty;
  const tensor::Traits& traits = tensor::traits_of(op);
  if (!op.domain.empty()) return traits.sizing == tensor::Sizing::plain ? sizes : nothing;
  if (traits.sizing == tensor::Sizing::windows) {
    const bool dilates_padded = has_effect(op, "auto_pad") && has_effect(op, "dilations");
    return dilates_padded || has_effect(op, "ceil_mode") ? batch_and_channels : sizes;
  }
  if (op.type == "ConvTranspose")
    return has_effect(op, "auto_pad") || op.find("output_shape") ? batch_and_channels : sizes;
  // Runtimes disagree on an empty list of axes, and on the rank of a scalar's NonZero.
  if (op.type == "Squeeze")
    return operands.size() > 1 && operands[1].type.shape == tensor::Shape{0} ? nothing : sizes;
  if (op.type == "NonZero")
    return operands.empty() || operands[0].type.shape == tensor::Shape{} ? rank : sizes;
  return traits.sizing == tensor::Sizing::plain ? sizes : rank;
}

}  // namespace onnxsat::frontend
