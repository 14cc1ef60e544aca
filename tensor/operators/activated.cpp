// Conv and Gemm with an activation. Class: Runtime (ONNX Runtime's own, in com.microsoft).
//
// `first` and `second` are the activation's attributes in order, such as Clip's min and max.

#include <algorithm>

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

SymbolicTensor define_activated(Call& call, std::string_view linear_type) {
  Op linear = call.op;
  linear.definition = find_operator(linear_type);
  linear.type = linear_type;
  const Meaning inner = meaning(linear, call.operands);
  for (const Condition& condition : inner.conditions)
    call.require(condition.holds, condition.complaint, condition.details);
  Op activation = make_op(call.op.text("activation"), {}, 0);
  for (std::size_t i = 0; i < activation.attributes.size(); ++i)
    activation.attributes[i].value = call.op.term(i == 0 ? "first" : "second");
  return meaning(activation, std::span(&inner.result, 1)).result;
}

Operator activated(const Table& table, const std::string& linear_type,
                   std::vector<std::string> activations) {
  Operator entry = *std::ranges::find(table, linear_type, &Operator::name);
  entry.name = "Fused" + linear_type;
  entry.classes = {"Runtime"};
  entry.traits.effect = Effect::curves;
  entry.attributes.push_back({"activation", AttributeKind::choice, "Relu", std::move(activations)});
  entry.attributes.push_back(real_attribute("first", 0));
  entry.attributes.push_back(real_attribute("second", 0));
  entry.define = [=](Call& call) { return define_activated(call, linear_type); };
  return entry;
}

}  // namespace

void add_activated_operators(Table& table) {
  table.push_back(
      activated(table, "Conv", {"Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "Clip"}));
  table.push_back(activated(table, "Gemm", {"Relu", "LeakyRelu", "Sigmoid", "Tanh"}));
}

}  // namespace onnxsat::tensor
