#include "verify/proof/exact_casts.h"

#include <algorithm>
#include <set>

#include "tensor/operator.h"

namespace onnxsat::verify {
namespace {

using tensor::ElementType;
using tensor::Graph;
using tensor::kAbsent;
using tensor::Node;
using tensor::ValueId;
// The types of the inputs that a value is computed from.
using Origins = std::set<ElementType>;

bool only_rounds(ElementType from, ElementType to, const Origins& origins) {
  if (!is_float(to) || fits_in(from, to)) return false;
  if (is_integer(from)) return origins.empty() && from != ElementType::uint64 && bits_of(to) >= 32;
  const auto fits = [&](ElementType origin) { return fits_in(origin, to); };
  return fits_in(to, from) && origins.contains(to) && std::ranges::all_of(origins, fits);
}

bool make_casts_exact_in(Graph& graph) {
  std::vector<Origins> origins(graph.values.size());
  for (const ValueId id : graph.inputs) origins[index_of(id)] = {graph[id].type.element};
  bool changed = false;
  for (Node& node : graph.nodes) {
    Origins own;
    for (const ValueId id : node.inputs) {
      if (id != kAbsent) own.insert_range(origins[index_of(id)]);
    }
    for (const ValueId id : node.outputs) {
      if (id != kAbsent) origins[index_of(id)] = own;
    }
    if (!node.op.is("Cast") || graph[node.inputs[0]].data) continue;
    if (!only_rounds(graph[node.inputs[0]].type.element, graph[node.outputs[0]].type.element, own))
      continue;
    node.op = tensor::make_op("Retyped", node.op.attributes, 0);
    changed = true;
  }
  return changed;
}

}  // namespace

bool may_show_rounding(const Graph& graph) {
  const auto holds_floats = [&](ValueId id) {
    return id != kAbsent && is_float(graph[id].type.element);
  };
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return std::ranges::any_of(node.inputs, holds_floats) &&
           (traits_of(node.op).effect == tensor::Effect::steps ||
            !std::ranges::all_of(node.outputs, holds_floats));
  });
}

bool make_casts_exact(tensor::Claim& claim) {
  if (may_show_rounding(claim.before) || may_show_rounding(claim.after)) return false;
  const bool in_first = make_casts_exact_in(claim.before);
  return make_casts_exact_in(claim.after) || in_first;
}

}  // namespace onnxsat::verify
