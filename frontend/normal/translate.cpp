#include "frontend/normal/translate.h"

#include <algorithm>

#include "frontend/normal/translation/source.h"

namespace onnxsat::frontend {
namespace {

using namespace translation;

// ONNX Runtime's own operators stay opaque. This gives the type of the result, which ONNX cannot.
Results runtime_operator(Source& node) {
  node.exact = false;
  const std::string type = node.op.type;
  if (type == "FusedConv" || type == "FusedGemm") {
    std::erase_if(node.op.attributes,
                  [](const Attribute& each) { return each.name.starts_with("activation"); });
    node.op.type = type == "FusedConv" ? "Conv" : "Gemm";
    node.inputs = node.inputs.first(std::min<std::size_t>(node.inputs.size(), 3));
    return type == "FusedConv" ? windowed(node) : as_in_table(node);
  }
  Shape shape = node.shape();
  if (type == "MultiHeadAttention") {
    require(shape.size() == 3 && node.shape(2).size() == 3);
    shape[2] = node.shape(2)[2];
  } else {
    require(type == "RotaryEmbedding" || type.ends_with("Gelu"));
  }
  const ValueId seed = node.draft.graph.add_constant(Tensor::scalar(node.element(), 0.0));
  return {node.add("Expand", {seed}, {{"shape", shape}})};
}

// Null if the operator is not modelled.
Translator translator_of(const std::string& type) {
  if (const Translator found = shape_translator(type)) return found;
  if (const Translator found = arithmetic_translator(type)) return found;
  const tensor::Operator* definition = tensor::find_operator(type);
  if (definition == nullptr) return nullptr;
  return definition->attribute("strides") != nullptr ? translation::windowed
                                                     : translation::as_in_table;
}

}  // namespace

Translation translate(Draft& draft, const Op& op, std::span<const ValueId> inputs,
                      const std::vector<bool>& used) {
  Translator translator = op.domain.empty() ? translator_of(op.type) : nullptr;
  if (op.domain == "com.microsoft") translator = runtime_operator;
  if (translator == nullptr || draft.shared.opset < 7 || op.captures != 0) return {};
  if (op.domain.empty() && since_version(op.type, draft.shared.opset) == 0) return {};
  for (const ValueId input : inputs) {
    if (input == kAbsent) continue;
    if (!is_plain(draft.graph[input].type.element) || !draft.graph[input].type.shape) return {};
  }
  Source node{draft, op, inputs, used};
  const std::size_t nodes_before = draft.graph.nodes.size();
  try {
    Results results = translator(node);
    require(results.size() <= used.size() && is_plain(draft.graph[results[0]].type.element));
    const auto others = used.begin() + std::ssize(results);
    return {std::move(results), node.exact && std::find(others, used.end(), true) == used.end()};
  } catch (const Error&) {
    draft.graph.nodes.resize(nodes_before);
    return {};
  }
}

std::optional<Shape> derive_shape(Draft& draft, const Op& op, std::span<const ValueId> inputs) {
  const std::vector<bool> none;
  const Source node{draft, op, inputs, none};
  try {
    return derived_shape(node);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace onnxsat::frontend
