#include "verify/proof/pairing.h"

#include <fmt/format.h>

#include <algorithm>

#include "frontend/normalize.h"
#include "frontend/schema.h"
#include "io/error.h"
#include "io/wording.h"
#include "verify/proof/setting.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;
using tensor::Model;
using tensor::ValueId;

// Gives `after` the inputs of `before`, in their order.
void pair_inputs(const Graph& before, Graph& after) {
  for (const ValueId id : after.inputs) {
    const auto has_name = [&](ValueId other) { return before[other].name == after[id].name; };
    if (std::ranges::any_of(before.inputs, has_name)) continue;
    throw Error("", fmt::format("the second model has an input '{}' that the first lacks",
                                io::printable(after[id].name)));
  }
  std::vector<ValueId> paired;
  for (const ValueId id : before.inputs) {
    const tensor::Value& input = before[id];
    const std::string name = io::printable(input.name);
    const auto twin = std::ranges::find_if(
        after.inputs, [&](ValueId own) { return after[own].name == input.name; });
    paired.push_back(twin != after.inputs.end() ? *twin : after.add_value(input));
    const tensor::Value& own = after[paired.back()];
    if (to_string(own.type) != to_string(input.type) || own.type.other != input.type.other) {
      throw Error("", fmt::format("the input '{}' is {} in the first model and {} in the second",
                                  name, io::printable(to_string(input.type)),
                                  io::printable(to_string(own.type))));
    }
    if (own.data != input.data)
      throw Error("", fmt::format("the input '{}' has another default in the second model", name));
    after[paired.back()].type = input.type;
  }
  after.inputs = std::move(paired);
}

void pair_outputs(const Graph& before, Graph& after) {
  std::vector<tensor::Output> paired;
  for (const tensor::Output& output : before.outputs) {
    const auto twin = std::ranges::find(after.outputs, output.name, &tensor::Output::name);
    if (twin == after.outputs.end()) return;
    paired.push_back(*twin);
  }
  if (paired.size() == after.outputs.size()) after.outputs = std::move(paired);
}

}  // namespace

void pair_interfaces(Model& before, Model& after) {
  frontend::settle_initializers(before, frontend::Initializers::automatic);
  frontend::settle_initializers(after, frontend::Initializers::automatic);
  pair_inputs(before.graph, after.graph);
  pair_outputs(before.graph, after.graph);
}

Terms input_symbols(const Graph& graph) {
  Terms symbols;
  for (const ValueId id : graph.inputs) {
    for (const Term size : graph[id].type.shape.value_or(Terms{})) {
      if (size.kind() == TermKind::symbol) add_once(symbols, size);
    }
  }
  return symbols;
}

void rename_own_sizes(Graph& graph) {
  Terms seen = input_symbols(graph);
  Substitution renaming;
  for (const tensor::Value& value : graph.values) {
    for (const Term size : value.type.shape.value_or(Terms{})) {
      for (const Term symbol : symbols_of(size)) {
        // The symbols of steering inputs are shared, like the inputs' sizes.
        if (symbol.name().starts_with('?') && add_once(seen, symbol))
          renaming.add(symbol, tensor::dimension(symbol.name() + "'", symbol.bounds().least));
      }
    }
  }
  for (tensor::Node& node : graph.nodes) node.op = renaming(std::move(node.op));
  for (tensor::Value& value : graph.values) {
    if (value.type.shape) value.type.shape = renaming(*value.type.shape);
  }
}

void part_opaque_nodes(Graph& graph, const Model& own, const Model& other) {
  for (tensor::Node& node : graph.nodes) {
    if (node.op.definition != nullptr) continue;
    const auto version = [&](const Model& model) {
      const auto found = model.opsets.find(node.op.domain);
      const int opset = found == model.opsets.end() ? 0 : found->second;
      return node.op.domain.empty() ? frontend::since_version(node.op.type, opset) : opset;
    };
    const bool is_standard = node.op.domain.empty() && version(own) != 0;
    if (version(own) != version(other) || (!is_standard && own.extras != other.extras))
      node.op.overload += "'";
  }
}

}  // namespace onnxsat::verify
