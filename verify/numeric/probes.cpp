#include "verify/numeric/probes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "io/error.h"
#include "io/wording.h"
#include "verify/numeric/difference.h"
#include "verify/numeric/runner.h"
#include "verify/numeric/walks.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;
using tensor::kAbsent;
using tensor::Model;
using tensor::Node;
using tensor::Tensor;
using tensor::ValueId;

constexpr std::size_t kProbesPerRound = 48;
constexpr std::size_t kMostExposed = 32;
constexpr std::array kSelectors{"Compress",    "NonZero",        "NonMaxSuppression",
                                "Greater",     "GreaterOrEqual", "Less",
                                "LessOrEqual", "ArgMax",         "ArgMin"};

bool is_selector(const Node& node) {
  return node.op.domain.empty() && std::ranges::contains(kSelectors, node.op.type);
}

// The computed operands of selectors, and of the nodes that gather by what those found, in order.
// Each has a key: a name alone does not show that two models mean the same by it.
std::vector<std::pair<std::string, ValueId>> selected_tensors(const Graph& graph) {
  const std::vector<bool> selected = results_after(graph, is_selector);
  const std::vector<std::uint32_t> producer = producers(graph);
  std::vector<std::pair<std::string, ValueId>> found;
  for (const Node& node : graph.nodes) {
    const bool gathers = node.op.type.starts_with("Gather") && node.inputs.size() == 2 &&
                         any_marked({node.inputs[1]}, selected);
    for (std::size_t i = 0; (gathers || is_selector(node)) && i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (id == kAbsent || producer[index_of(id)] == tensor::kNoProducer || graph[id].name.empty())
        continue;
      found.emplace_back(fmt::format("{} {} {}", node.op.type, i, graph[id].name), id);
    }
  }
  return found;
}

// A computed tensor that both models name alike.
struct Probe {
  const Node* producer;
  ValueId before;
  ValueId after;
};

std::vector<Probe> shared_ancestors(const Graph& before, const Graph& after, std::size_t output) {
  std::unordered_map<std::string_view, ValueId> named;
  for (const Node& node : after.nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kAbsent && !after[id].name.empty()) named.emplace(after[id].name, id);
    }
  }
  const std::vector<bool> needed = ancestors_of(before, before.outputs[output].value);
  std::vector<Probe> probes;
  for (const Node& node : before.nodes) {
    for (const ValueId id : node.outputs) {
      if (id == kAbsent || !needed[index_of(id)] || id == before.outputs[output].value) continue;
      const auto found = named.find(before[id].name);
      if (found != named.end()) probes.push_back({&node, id, found->second});
    }
  }
  return probes;
}

std::vector<std::vector<Tensor>> read_probes(Model model, std::span<const Probe> probes,
                                             ValueId Probe::* side,
                                             const runtime::NamedTensors& inputs) {
  model.graph.outputs.clear();
  for (const Probe& probe : probes) {
    model.graph[probe.*side].type = {};
    model.graph.outputs.push_back(
        {fmt::format("onnxsat.probe{}", model.graph.outputs.size()), probe.*side});
  }
  remove_dead_nodes(model.graph);
  return runtime::Session(model, kAsItStands).run_flattened(inputs);
}

}  // namespace

void expose_selected_tensors(Model& before, Model& after) {
  const auto listed = selected_tensors(after.graph);
  const std::map<std::string, ValueId> others(listed.begin(), listed.end());
  const auto own = selected_tensors(before.graph);
  std::set<ValueId> exposed;
  for (const auto& [key, id] : std::views::reverse(own)) {
    if (exposed.size() == kMostExposed) break;
    if (!others.contains(key) || !exposed.insert(id).second) continue;
    const std::string name = fmt::format("onnxsat.inner{}", exposed.size());
    for (const auto& [graph, value] :
         {std::pair(&before.graph, id), {&after.graph, others.at(key)}}) {
      // A copy, since an output takes the name of its value.
      const ValueId copy = graph->add_value({});
      graph->nodes.push_back({.op = {.type = "Identity"}, .inputs = {value}, .outputs = {copy}});
      graph->outputs.push_back({name, copy});
    }
  }
}

// Reading every tensor at once could take all memory. So each round reads a few, evenly spaced, and
// the next looks between the last that agreed and the first that did not.
std::optional<InnerDifference> first_difference(const Model& before, const Model& after,
                                                std::size_t output,
                                                const runtime::NamedTensors& inputs, double share) {
  const std::vector<Probe> all = shared_ancestors(before.graph, after.graph, output);
  std::optional<InnerDifference> first;
  for (std::span<const Probe> suspects = all; !suspects.empty();) {
    const std::size_t stride = (suspects.size() + kProbesPerRound - 1) / kProbesPerRound;
    std::vector<Probe> probes;
    for (std::size_t i = stride - 1; i < suspects.size(); i += stride)
      probes.push_back(suspects[i]);
    std::size_t agreeing = 0;
    try {
      const auto expected = read_probes(before, probes, &Probe::before, inputs);
      const auto actual = read_probes(after, probes, &Probe::after, inputs);
      for (; agreeing < probes.size(); ++agreeing) {
        if (expected[agreeing].size() != 1 || actual[agreeing].size() != 1) continue;
        const Difference found(expected[agreeing][0], actual[agreeing][0], {});
        if (!found.stands_out(share)) continue;
        const std::string& name = before.graph[probes[agreeing].before].name;
        first = {name, io::printable(fmt::format("'{}' (from {}), which {}", name,
                                                 probes[agreeing].producer->op.type,
                                                 found.describe(false)))};
        break;
      }
    } catch (const Error&) {
      break;
    }
    suspects = suspects.subspan(agreeing * stride);
    suspects = suspects.first(std::min(suspects.size(), stride - 1));
  }
  return first;
}

}  // namespace onnxsat::verify
