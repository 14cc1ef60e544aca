#include "frontend/proto/summands.h"

#include <algorithm>

namespace onnxsat::frontend {

std::unordered_set<tensor::ValueId> summands_to_declare(const tensor::Graph& graph) {
  std::unordered_set<tensor::ValueId> summands;
  for (const tensor::Node& node : graph.nodes) {
    if (!node.op.is_opaque("Add") && !node.op.is_opaque("Sum")) continue;
    if (node.inputs.empty() || std::ranges::contains(node.inputs, tensor::kAbsent)) continue;
    const tensor::TensorType& type = graph[node.inputs[0]].type;
    if (type.element != tensor::ElementType::float32 || !type.shape || static_bytes(type)) continue;
    const bool are_images = type.shape->size() == 4 && (*type.shape)[1].as_integer();
    const auto is_alike = [&](tensor::ValueId id) { return graph[id].type == type; };
    if (are_images && std::ranges::all_of(node.inputs, is_alike))
      summands.insert_range(node.inputs);
  }
  return summands;
}

bool has_ceiling_pool(const tensor::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const tensor::Node& node) {
    const tensor::AttributeValue* mode = node.op.find("ceil_mode");
    return mode != nullptr && *mode != tensor::AttributeValue(tensor::Term(0));
  });
}

}  // namespace onnxsat::frontend
