#include "audit/shrink.h"

#include <algorithm>

#include "specimen/dressing.h"
#include "verify/proof/instance.h"

namespace onnxsat::audit {
namespace {

using namespace tensor;

constexpr int kMostShrinkingRounds = 5;

Probe tidied(Probe probe) {
  Graph& graph = probe.graph;
  remove_dead_nodes(graph);
  const auto readers = consumers(graph);
  std::erase_if(graph.inputs, [&](ValueId id) {
    if (!readers[index_of(id)].empty()) return false;
    for (runtime::NamedTensors& feed : probe.feeds) feed.erase(graph[id].name);
    return true;
  });
  return probe;
}

Probe ending_at(Probe probe, ValueId value) {
  probe.graph.outputs = {{"Y", value}};
  for (Value& other : probe.graph.values) {
    if (other.name == "Y") other.name.clear();
  }
  return probe;
}

// The node's result becomes an input, with the values that it had.
std::optional<Probe> starting_after(Probe probe, std::size_t position) {
  Graph& graph = probe.graph;
  const ValueId value = graph.nodes[position].outputs[0];
  if (std::ranges::contains(graph.outputs, value, &Output::value)) return std::nullopt;
  Graph upper = graph;
  upper.outputs = {{"", value}};
  remove_dead_nodes(upper);
  std::string name = "T";
  while (specimen::value_named(graph, name)) name += 'T';
  for (runtime::NamedTensors& feed : probe.feeds) {
    std::vector<Tensor> inputs;
    for (const ValueId input : graph.inputs) inputs.push_back(feed.at(graph[input].name));
    const verify::Run run = verify::run_reference(upper, inputs);
    if (run.status != verify::Run::Status::done) return std::nullopt;
    std::vector<Scalar> elements;
    for (std::int64_t i = 0; i < run.outputs[0].count(); ++i)
      elements.push_back(run.outputs[0].at(i));
    feed.emplace(name, Tensor::from_scalars(run.types[0], run.outputs[0].sizes(), elements));
  }
  graph[value].name = name;
  graph.inputs.push_back(value);
  graph.nodes.erase(graph.nodes.begin() + static_cast<std::ptrdiff_t>(position));
  return probe;
}

auto measure_of(const Probe& probe) {
  return std::tuple(probe.graph.nodes.size(), probe.graph.outputs.size(), probe.dynamic_size != 0);
}

// The least first.
std::vector<Probe> smaller_than(const Probe& probe) {
  std::vector<Probe> ends = {probe};
  for (const Node& node : probe.graph.nodes)
    ends.push_back(tidied(ending_at(probe, node.outputs[0])));
  std::vector<Probe> smaller = ends;
  for (const Probe& end : ends) {
    for (std::size_t i = 0; i < end.graph.nodes.size(); ++i) {
      if (auto start = starting_after(end, i)) smaller.push_back(tidied(std::move(*start)));
    }
  }
  smaller.emplace_back(probe).dynamic_size = 0;
  std::erase_if(smaller, [&](const Probe& other) {
    return other.graph.inputs.empty() || measure_of(other) >= measure_of(probe);
  });
  std::ranges::stable_sort(smaller, {}, measure_of);
  keep_runnable(smaller);
  return smaller;
}

// The first candidate on which the tool gives no model, where it gives none for them all together.
// Their count, if the time runs out.
std::size_t first_fatal(std::span<const Probe> candidates, Judge& judge,
                        const std::function<bool()>& has_time) {
  std::size_t first = 0;
  for (std::size_t count = candidates.size(); count > 1;) {
    if (!has_time()) return candidates.size();
    const std::size_t half = count / 2;
    const bool is_there = judge.try_out(candidates.subspan(first, half), false).failure.has_value();
    first += is_there ? 0 : half;
    count = is_there ? half : count - half;
  }
  return first;
}

}  // namespace

Probe shrink(Probe probe, const Fault& fault, Judge& judge, const std::function<bool()>& has_time) {
  std::vector<Probe> candidates = smaller_than(probe);
  for (int round = 0; round < kMostShrinkingRounds && !candidates.empty() && has_time(); ++round) {
    const Trial trial = judge.try_out(candidates, fault.by_proof);
    const auto is_alike = [&](const Verdict& verdict) {
      return verdict.fault && verdict.fault->kind == fault.kind;
    };
    const std::size_t first =
        trial.failure ? first_fatal(candidates, judge, has_time)
                      : std::ranges::find_if(trial.verdicts, is_alike) - trial.verdicts.begin();
    if (first == candidates.size()) break;
    if (trial.failure && trial.failure->kind != fault.kind) {
      candidates.erase(candidates.begin() + static_cast<std::ptrdiff_t>(first));
      continue;
    }
    probe = std::move(candidates[first]);
    candidates = smaller_than(probe);
  }
  return probe;
}

}  // namespace onnxsat::audit
