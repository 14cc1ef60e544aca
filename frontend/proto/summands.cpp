#include "frontend/proto/summands.h"

#include <algorithm>

#include "tensor/traits.h"

namespace onnxsat::frontend {
namespace {

constexpr std::size_t kTokensRank = 3;

// Whether a LayerNormalization or a mean is over one axis at most, or is not of tokens.
bool keeps_to_one_axis(const tensor::Graph& graph, const tensor::Node& node) {
  if (node.inputs.empty() || node.inputs[0] == tensor::kAbsent) return false;
  const auto& shape = graph[node.inputs[0]].type.shape;
  if (shape && shape->size() != kTokensRank) return true;
  if (node.op.type == "LayerNormalization") {
    const tensor::AttributeValue* axis = node.op.find("axis");
    return axis == nullptr || *axis == tensor::AttributeValue(tensor::Term(-1)) ||
           *axis == tensor::AttributeValue(tensor::Term(2));
  }
  if (const auto* axes = std::get_if<tensor::Terms>(node.op.find("axes"))) return axes->size() == 1;
  if (node.inputs.size() < 2 || node.inputs[1] == tensor::kAbsent) return false;
  const auto& axes = graph[node.inputs[1]].data;
  return axes && axes->count() == 1;
}

bool normalizes(const tensor::Op& op) {
  return op.is_opaque("LayerNormalization") || op.is_opaque("ReduceMean");
}

// The joint kernel normalizes the last axis, whichever the model meant. It also rounds otherwise,
// which a step such as a quantizer would magnify. Inference carries declared sizes to any node.
bool forbids_joint_kernel(const tensor::Graph& graph, const tensor::Node& node) {
  if (normalizes(node.op)) return !keeps_to_one_axis(graph, node);
  return traits_of(node.op).effect == tensor::Effect::steps || node.op.type.contains("Quantize");
}

}  // namespace

std::unordered_set<tensor::ValueId> summands_to_declare(const tensor::Graph& graph) {
  const bool may_join = std::ranges::none_of(
      graph.nodes, [&](const tensor::Node& node) { return forbids_joint_kernel(graph, node); });
  const auto readers = consumers(graph);
  const auto is_norm = [&](std::uint32_t reader) { return normalizes(graph.nodes[reader].op); };
  std::unordered_set<tensor::ValueId> summands;
  for (const tensor::Node& node : graph.nodes) {
    if (!node.op.is_opaque("Add") && !node.op.is_opaque("Sum")) continue;
    if (node.inputs.empty() || std::ranges::contains(node.inputs, tensor::kAbsent)) continue;
    if (node.outputs.size() != 1 || node.outputs[0] == tensor::kAbsent) continue;
    const tensor::TensorType& type = graph[node.inputs[0]].type;
    if (type.element != tensor::ElementType::float32 || !type.shape || static_bytes(type)) continue;
    const bool are_images = type.shape->size() == 4 && (*type.shape)[1].as_integer();
    const bool are_tokens = type.shape->size() == kTokensRank && may_join &&
                            std::ranges::any_of(readers[index_of(node.outputs[0])], is_norm);
    const auto is_alike = [&](tensor::ValueId id) { return graph[id].type == type; };
    if ((are_images || are_tokens) && std::ranges::all_of(node.inputs, is_alike))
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
