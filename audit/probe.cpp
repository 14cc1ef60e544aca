#include "audit/probe.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "audit/guarded.h"
#include "io/error.h"

namespace onnxsat::audit {

using namespace tensor;

Model model_of(const Probe& probe) {
  Model model = specimen::spell(probe.graph, probe.spelling);
  if (probe.dynamic_size == 0) return model;
  Graph& graph = model.graph;
  // A tool may try a dynamic axis at a size of some hundreds, so a tensor gets two at most.
  for (const ValueId input : graph.inputs | std::views::take(2)) {
    Shape& shape = graph[input].type.shape.value();
    const auto axis = std::ranges::find(shape, Term(probe.dynamic_size));
    if (axis != shape.end()) *axis = dimension("n");
  }
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) graph[output].type.shape.reset();
  }
  for (Output& output : graph.outputs) {
    Shape& shape = output.declared.shape.value();
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = dimension(fmt::format("?{}.{}", output.name, axis));
  }
  return model;
}

void keep_runnable(std::vector<Probe>& probes) {
  const auto answers = run_guarded(probes.size(), 2, [&](std::size_t i) {
    runtime::Session session(model_of(probes[i]), kPlainSession);
    const Graph& graph = probes[i].graph;
    // The runtime itself misshapes some results of empty operands.
    const auto is_as_defined = [&](const Tensor& result, const Output& output) {
      return result.is_finite() && result.type() == graph[output.value].type;
    };
    std::string runs;
    for (const runtime::NamedTensors& feed : probes[i].feeds) {
      try {
        runs += std::ranges::equal(session.run(feed), graph.outputs, is_as_defined) ? 'y' : 'n';
      } catch (const Error&) {
        runs += 'n';
      }
    }
    return runs;
  });
  for (std::size_t i = 0; i < probes.size(); ++i) {
    std::vector<runtime::NamedTensors> feeds;
    for (std::size_t k = 0; answers[i].ended && k < probes[i].feeds.size(); ++k) {
      if (answers[i].text[k] == 'y') feeds.push_back(std::move(probes[i].feeds[k]));
    }
    probes[i].feeds = std::move(feeds);
  }
  std::erase_if(probes, [](const Probe& probe) { return probe.feeds.empty(); });
}

std::string prefix_of(std::size_t position, std::size_t count) {
  return count == 1 ? "" : fmt::format("p{}_", position);
}

Model pack(std::span<const Model> models) {
  Model packed{{.name = models[0].graph.name}, models[0].ir_version, models[0].opsets};
  Graph& whole = packed.graph;
  for (std::size_t i = 0; i < models.size(); ++i) {
    const std::string prefix = prefix_of(i, models.size());
    const auto moved = [first = whole.values.size()](ValueId id) {
      return id == kAbsent ? id : static_cast<ValueId>(index_of(id) + first);
    };
    Graph part = models[i].graph;
    for (const ValueId input : part.inputs) {
      for (Term& size : part[input].type.shape.value())
        size = size.as_integer() ? size : dimension(prefix + size.name());
      whole.inputs.push_back(moved(input));
    }
    for (Value& value : part.values) {
      if (!value.name.empty()) value.name.insert(0, prefix);
      whole.values.push_back(std::move(value));
    }
    for (Node& node : part.nodes) {
      std::ranges::transform(node.inputs, node.inputs.begin(), moved);
      std::ranges::transform(node.outputs, node.outputs.begin(), moved);
      whole.nodes.push_back(std::move(node));
    }
    for (const Output& output : part.outputs)
      whole.outputs.emplace_back(prefix + output.name, moved(output.value), output.declared);
  }
  return packed;
}

Model unpack(const Model& packed, const Model& member, const std::string& prefix) {
  std::vector<Output> outputs;
  for (const Output& wanted : member.graph.outputs) {
    const auto found = std::ranges::find(packed.graph.outputs, prefix + wanted.name, &Output::name);
    if (found == packed.graph.outputs.end())
      throw Error("", fmt::format("it has no output '{}'", wanted.name));
    outputs.emplace_back(*found).name = wanted.name;
  }
  Model part = packed;
  Graph& graph = part.graph;
  graph.outputs = std::move(outputs);
  if (prefix.empty()) return part;
  remove_dead_nodes(graph);
  const auto readers = consumers(graph);
  std::erase_if(graph.inputs, [&](ValueId id) {
    return !graph[id].name.starts_with(prefix) && readers[index_of(id)].empty() &&
           !std::ranges::contains(graph.outputs, id, &Output::value);
  });
  for (const ValueId input : graph.inputs) {
    if (!graph[input].name.starts_with(prefix) || !graph[input].type.shape) continue;
    graph[input].name.erase(0, prefix.size());
    std::ranges::replace(*graph[input].type.shape, dimension(prefix + "n"), dimension("n"));
  }
  return part;
}

std::set<std::string> structure_of(const Model& model) {
  std::set<std::string> parts;
  const auto producer = producers(model.graph);
  for (const Node& node : model.graph.nodes) {
    parts.insert(node.op.type);
    for (const ValueId input : node.inputs) {
      if (input != kAbsent && producer[index_of(input)] != kNoProducer)
        parts.insert(model.graph.nodes[producer[index_of(input)]].op.type + ">" + node.op.type);
    }
  }
  return parts;
}

}  // namespace onnxsat::audit
