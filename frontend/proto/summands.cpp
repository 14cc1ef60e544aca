#include "frontend/proto/summands.h"

#include <algorithm>

#include "tensor/traits.h"

namespace onnxsat::frontend {

std::unordered_set<tensor::ValueId> summands_to_declare(const tensor::Graph& graph) {
  // The joint kernel rounds otherwise, which a step such as a quantizer would magnify.
  const bool has_steps = std::ranges::any_of(graph.nodes, [](const tensor::Node& node) {
    return traits_of(node.op).effect == tensor::Effect::steps || node.op.type.contains("Quantize");
  });
  const auto readers = consumers(graph);
  const auto normalizes = [&](std::uint32_t reader) {
    const tensor::Op& op = graph.nodes[reader].op;
    return op.is_opaque("LayerNormalization") || op.is_opaque("ReduceMean");
  };
  std::unordered_set<tensor::ValueId> summands;
  for (const tensor::Node& node : graph.nodes) {
    if (!node.op.is_opaque("Add") && !node.op.is_opaque("Sum")) continue;
    if (node.inputs.empty() || std::ranges::contains(node.inputs, tensor::kAbsent)) continue;
    if (node.outputs.size() != 1 || node.outputs[0] == tensor::kAbsent) continue;
    const tensor::TensorType& type = graph[node.inputs[0]].type;
    if (type.element != tensor::ElementType::float32 || !type.shape || static_bytes(type)) continue;
    const bool are_images = type.shape->size() == 4 && (*type.shape)[1].as_integer();
    const bool are_tokens = type.shape->size() == 3 && !has_steps &&
                            std::ranges::any_of(readers[index_of(node.outputs[0])], normalizes);
    const auto is_alike = [&](tensor::ValueId id) { return graph[id].type == type; };
    if ((are_images || are_tokens) && std::ranges::all_of(node.inputs, is_alike))
      summands.insert_range(node.inputs);
  }
  return summands;
}

}  // namespace onnxsat::frontend
