#include "specimen/dressing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

namespace onnxsat::specimen {

using namespace tensor;

std::optional<ValueId> value_named(const Graph& graph, std::string_view name) {
  const auto found = std::ranges::find(graph.values, name, &Value::name);
  if (found == graph.values.end()) return std::nullopt;
  return static_cast<ValueId>(found - graph.values.begin());
}

void make_constant(Graph& graph, ValueId id, Tensor data) {
  std::erase(graph.inputs, id);
  graph[id].data = std::move(data);
}

void put_before(Graph& graph, ValueId input, const Neighbour& neighbour) {
  const ValueId source = graph.add_value({graph[input].name + "_in", graph[input].type});
  std::ranges::replace(graph.inputs, input, source);
  neighbour(graph, source);
  graph.nodes.back().outputs = {input};
  sort_nodes(graph);
}

void put_after(Graph& graph, const Neighbour& neighbour) {
  for (Output& output : graph.outputs) {
    const std::string name = std::exchange(graph[output.value].name, "");
    const ValueId inner = std::exchange(output.value, neighbour(graph, output.value));
    graph[inner].name = name == output.name ? name + "_inner" : name;
    output.declared = {};
  }
}

Neighbour unary(std::string_view op) {
  return [op](Graph& graph, ValueId x) { return graph.add(op, {x}); };
}

Neighbour with_constant(std::string_view op, Tensor constant) {
  return [op, data = std::move(constant)](Graph& graph, ValueId x) {
    return graph.add(op, {x, graph.add_constant(data)});
  };
}

void name_plainly(Graph& graph) {
  const auto plain = [](std::string name) {
    // What the rule does not name is called after its place in the file.
    if (name.starts_with('%')) name.clear();
    std::erase_if(name, [](unsigned char c) { return c > 127 || (!std::isalnum(c) && c != '_'); });
    return name.empty() || std::isdigit(name[0]) == 0 ? name : "T" + name;
  };
  std::set<std::string> taken;
  const auto make_unique = [&](std::string& name, const std::string& fallback) {
    const std::string base = name.empty() ? fallback : name;
    name = base;
    for (int i = 2; !taken.insert(name).second; ++i) name = fmt::format("{}{}", base, i);
  };
  for (Value& value : graph.values) value.name = plain(value.name);
  for (const ValueId input : graph.inputs) make_unique(graph[input].name, "X");
  for (Output& output : graph.outputs) make_unique(output.name = plain(output.name), "Y");
}

}  // namespace onnxsat::specimen
