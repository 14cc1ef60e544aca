#include "frontend/written_form.h"

#include <algorithm>
#include <map>
#include <optional>

#include "tensor/bodies.h"

namespace onnxsat::frontend {
namespace {

// The positions of the outputs whose values cannot bear their names.
std::vector<std::size_t> copied_outputs(const tensor::Graph& graph, bool is_body) {
  const std::vector<std::uint32_t> made_by = producers(graph);
  std::map<tensor::ValueId, std::string_view> names;
  for (const tensor::ValueId input : graph.inputs) names.emplace(input, graph[input].name);
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const tensor::Output& output = graph.outputs[i];
    const auto [named, is_first] = names.emplace(output.value, output.name);
    const bool is_computed = made_by[index_of(output.value)] != tensor::kNoProducer;
    if (is_body ? !is_first || !is_computed : named->second != output.name) positions.push_back(i);
  }
  return positions;
}

std::optional<tensor::Node> copy_of(tensor::Graph& graph, tensor::ValueId id,
                                    const tensor::HardLimits& limits) {
  const tensor::TensorType type = graph[id].type;
  if (!type.other.empty()) return std::nullopt;
  if (type.shape && limits.allows("Reshape")) {
    // A 0 keeps a size.
    const std::vector<std::int64_t> sizes(type.shape->size(), 0);
    return tensor::Node{{.type = "Reshape"}, {id, graph.add_constant(tensor::Tensor::list(sizes))}};
  }
  if (type.shape && !type.shape->empty() && limits.allows("Concat"))
    return tensor::Node{{.type = "Concat", .attributes = {{"axis", tensor::Term(0)}}}, {id}};
  if (type.element == tensor::ElementType::undefined || !limits.allows("Cast")) return std::nullopt;
  const tensor::Term element = static_cast<int>(type.element);
  return tensor::Node{{.type = "Cast", .attributes = {{"to", element}}}, {id}};
}

void add_copies(tensor::Graph& graph, const tensor::HardLimits& limits, bool is_body) {
  for (tensor::Node& node : graph.nodes) {
    for_each_body(node.op, [&](tensor::Body& body) {
      tensor::Graph changed = *body;
      add_copies(changed, limits, true);
      body = std::make_shared<const tensor::Graph>(std::move(changed));
    });
  }
  for (const std::size_t position : copied_outputs(graph, is_body)) {
    tensor::ValueId& value = graph.outputs[position].value;
    auto copy = copy_of(graph, value, limits);
    if (!copy) continue;
    value = graph.add_value({.type = graph[value].type});
    copy->outputs = {value};
    graph.nodes.push_back(std::move(*copy));
  }
}

void find_breaches(const tensor::Graph& graph, const tensor::HardLimits& limits, bool is_body,
                   std::vector<Breach>& found) {
  const auto is_too_high = [&](tensor::ValueId id) {
    if (id == tensor::kAbsent) return false;
    const tensor::TensorType type = graph[id].data ? graph[id].data->type() : graph[id].type;
    return type.shape && !limits.allows_rank(type);
  };
  for (const tensor::Node& node : graph.nodes) {
    const bool is_allowed = limits.allows(node.op.type, node.op.domain);
    if (!is_allowed || std::ranges::any_of(node.inputs, is_too_high) ||
        std::ranges::any_of(node.outputs, is_too_high)) {
      const bool has_result = !node.outputs.empty() && node.outputs[0] != tensor::kAbsent;
      found.push_back({node.name.empty() && has_result ? graph[node.outputs[0]].name : node.name,
                       tensor::qualified_name(node.op.type, node.op.domain), is_allowed});
    }
    for_each_body(node.op,
                  [&](const tensor::Body& body) { find_breaches(*body, limits, true, found); });
  }
  for (const tensor::ValueId input : graph.inputs) {
    if (is_too_high(input)) found.push_back({graph[input].name, "input", true});
  }
  if (limits.allows("Identity")) return;
  for (const std::size_t position : copied_outputs(graph, is_body))
    found.push_back({graph.outputs[position].name, "Identity"});
}

}  // namespace

void replace_implied_identities(tensor::Graph& graph, const tensor::HardLimits& limits) {
  if (!limits.allows("Identity")) add_copies(graph, limits, false);
}

std::vector<Breach> breaches_of(const tensor::Graph& graph, const tensor::HardLimits& limits) {
  std::vector<Breach> found;
  find_breaches(graph, limits, false, found);
  return found;
}

}  // namespace onnxsat::frontend
