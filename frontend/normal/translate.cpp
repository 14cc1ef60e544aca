#include "frontend/normal/translate.h"

#include <algorithm>

#include "frontend/normal/proof/composing.h"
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
Translator translator_of(const std::string& type, bool for_proof) {
  const tensor::Operator* definition = tensor::find_operator(type);
  if (definition != nullptr && definition->in_class("ForProofs") && !for_proof) return nullptr;
  if (const Translator found = shape_translator(type)) return found;
  if (const Translator found = arithmetic_translator(type)) return found;
  if (definition == nullptr) return nullptr;
  return definition->attribute("strides") != nullptr ? translation::windowed
                                                     : translation::as_in_table;
}

Translation attempt(Translator translator, Source node) {
  if (translator == nullptr) return {};
  Draft& draft = node.draft;
  const std::vector<bool>& used = node.used;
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

bool are_plain_tensors(const Draft& draft, std::span<const ValueId> inputs) {
  return std::ranges::all_of(inputs, [&](ValueId input) {
    return input == kAbsent ||
           (is_plain(draft.graph[input].type.element) && draft.graph[input].type.shape);
  });
}

bool is_standard_in(const Op& op, int opset) {
  return op.domain.empty() && since_version(op.type, opset) != 0;
}

}  // namespace

Translation translate(Draft& draft, const Op& op, std::span<const ValueId> inputs,
                      const std::vector<bool>& used) {
  if (op.definition != nullptr)
    return {{draft.graph.add(op.type, {inputs.begin(), inputs.end()}, op.attributes)}, true};
  if (draft.shared.opset < 7 || op.captures != 0) return {};
  const Source node{draft, op, inputs, used};
  if (const Translator reader = node.for_proof() ? sequence_composer(op) : nullptr)
    return attempt(reader, node);
  if (!are_plain_tensors(draft, inputs)) return {};
  Translator translator =
      is_standard_in(op, node.opset()) ? translator_of(op.type, node.for_proof()) : nullptr;
  if (op.domain == "com.microsoft") translator = runtime_operator;
  const std::size_t nodes_before = draft.graph.nodes.size();
  Translation plain = attempt(translator, node);
  if (plain.exact || !node.for_proof()) return plain;
  draft.graph.nodes.resize(nodes_before);
  Translation composed = compose(draft, op, inputs, used);
  return composed.exact ? composed : plain;
}

Translation compose(Draft& draft, const Op& op, std::span<const ValueId> inputs,
                    const std::vector<bool>& used) {
  if (draft.shared.opset < 7 || op.captures != 0) return {};
  const Source node{draft, op, inputs, used};
  if (const Translator reader = sequence_composer(op)) return attempt(reader, node);
  if (!are_plain_tensors(draft, inputs)) return {};
  return attempt(is_standard_in(op, node.opset()) ? standard_composer(node) : runtime_composer(op),
                 node);
}

bool has_translator(const std::string& type) { return translator_of(type, true) != nullptr; }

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
