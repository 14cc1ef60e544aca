#include <algorithm>

#include "frontend/normal/sizes.h"
#include "frontend/normal/spell.h"

namespace onnxsat::frontend {
namespace {

using tensor::ElementType;
using tensor::kAbsent;
using tensor::Node;
using tensor::Shape;
using tensor::Tensor;
using tensor::Term;
using tensor::Terms;
using tensor::ValueId;
using Attributes = std::vector<tensor::Attribute>;

// Before opset 13 an operand that is not used must be there, and empty.
ValueId unused_operand(Emitter& out) {
  return out.opset() >= 13 ? kAbsent
                           : out.constant(Tensor::from_bytes(ElementType::float32, {0}, ""));
}

void resize_by_factors(Emitter& out, const Node& node, const Terms& factors,
                       Attributes attributes) {
  std::vector<float> scales;
  std::vector<tensor::Scalar> numbers;
  for (const Term factor : factors) {
    if (factor.as_integer() < 1) out.refuse("its scales are not constant");
    numbers.emplace_back(factor.as_integer().value_or(1));
    scales.push_back(static_cast<float>(factor.as_integer().value_or(1)));
  }
  std::vector<ValueId> inputs = node.inputs;
  if (out.opset() >= 11) {
    inputs.push_back(unused_operand(out));
  } else {
    std::erase_if(attributes, [](const auto& attribute) { return attribute.name != "mode"; });
  }
  if (out.opset() >= 9) {
    inputs.push_back(
        out.constant(Tensor::from_scalars(ElementType::float32, {std::ssize(scales)}, numbers)));
  } else {
    attributes.push_back({"scales", scales});
  }
  finish_node(out, node, out.opset() >= 10 ? "Resize" : "Upsample", inputs, std::move(attributes));
}

// ONNX Runtime interpolates along the axes of an image or a volume alone.
bool has_resize_kernel(const std::string& mode, const Shape& before, const Shape& after) {
  const auto keeps = [&](std::size_t axis) { return before[axis] == after[axis]; };
  const std::size_t rank = before.size();
  if (mode == "nearest" || rank == 2) return true;
  if (mode == "cubic") return rank == 4 && keeps(0) && keeps(1);
  return rank == 3 || (rank == 4 && keeps(0) && (keeps(1) || keeps(3))) ||
         (rank == 5 && keeps(0) && keeps(1));
}

}  // namespace

void spell_resize(Emitter& out, const Node& node) {
  const Shape before = out.graph[node.inputs[0]].type.shape.value();
  if (before.empty()) return finish_node(out, node, "Identity", node.inputs);
  if (node.op.is("Upsample")) {
    return resize_by_factors(out, node, node.op.terms("scales"),
                             {{"mode", std::string("nearest")},
                              {"coordinate_transformation_mode", std::string("asymmetric")},
                              {"nearest_mode", std::string("floor")}});
  }
  const Shape& after = node.op.terms("shape");
  const std::string& mode = node.op.text("mode");
  Attributes attributes = node.op.attributes;
  std::erase_if(attributes, [](const auto& attribute) { return attribute.name == "shape"; });
  if (!has_resize_kernel(mode, before, after)) out.refuse("ONNX Runtime cannot resize these axes");
  if (!node.op.term("cubic_coeff_a").as_real()) out.refuse("its coefficient is not constant");
  const auto factors = whole_factors(before, after);
  const bool is_old_kind =
      factors && mode == "linear" && node.op.text("coordinate_transformation_mode") == "asymmetric";
  if (out.opset() < 11 && !is_old_kind) out.refuse("its Resize has no such mode");
  if (factors) return resize_by_factors(out, node, *factors, std::move(attributes));
  finish_node(out, node, "Resize",
              {node.inputs[0], unused_operand(out), unused_operand(out), out.list(after)},
              std::move(attributes));
}

}  // namespace onnxsat::frontend
