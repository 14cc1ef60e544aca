#include "verify/proof/upcasts.h"

#include <algorithm>
#include <set>

#include "tensor/operator.h"

namespace onnxsat::verify {
namespace {

bool forget_upcasts_in(tensor::Graph& graph) {
  using tensor::ElementType;
  // By value: the types of the inputs that it is computed from.
  std::vector<std::set<ElementType>> origins(graph.values.size());
  for (const tensor::ValueId id : graph.inputs) origins[index_of(id)] = {graph[id].type.element};
  bool changed = false;
  for (tensor::Node& node : graph.nodes) {
    std::set<ElementType> own;
    for (const tensor::ValueId id : node.inputs) {
      if (id != tensor::kAbsent) own.insert_range(origins[index_of(id)]);
    }
    for (const tensor::ValueId id : node.outputs) {
      if (id != tensor::kAbsent) origins[index_of(id)] = own;
    }
    if (!node.op.is("Cast")) continue;
    const ElementType from = graph[node.inputs[0]].type.element;
    const ElementType to = graph[node.outputs[0]].type.element;
    const auto fits = [&](ElementType origin) { return fits_in(origin, to); };
    if (!is_float(to) || from == to || !fits_in(to, from) || !own.contains(to) ||
        !std::ranges::all_of(own, fits)) {
      continue;
    }
    node.op = tensor::make_op("Retyped", node.op.attributes, 0);
    changed = true;
  }
  return changed;
}

}  // namespace

bool forget_upcasts(tensor::Claim& claim) {
  const bool in_first = forget_upcasts_in(claim.before);
  return forget_upcasts_in(claim.after) || in_first;
}

}  // namespace onnxsat::verify
