#include "cost/model/estimate.h"

#include <algorithm>
#include <set>

#include "cost/model/schedule.h"

namespace onnxsat::cost {
namespace {

constexpr double kMostBytes = 9e18;

class Tally {
 public:
  void add(std::string_view name, int kernels, double time) {
    OperatorCost& entry = by_name_[std::string(name)];
    entry.kernels += kernels;
    entry.time += time;
  }

  void write_to(Estimate& estimate) const {
    for (const auto& [name, entry] : by_name_) {
      if (entry.kernels == 0 && entry.time == 0) continue;
      estimate.operators.push_back({name, entry.kernels, entry.time});
      estimate.total += entry.time;
    }
    std::ranges::stable_sort(estimate.operators, std::greater{}, &OperatorCost::time);
  }

 private:
  std::map<std::string, OperatorCost> by_name_;
};

Conversion describe_conversion(const Step& step, const Profile& profile) {
  const Place& from = profile.places[step.conversion->from];
  const Place& to = profile.places[step.conversion->to];
  const bool transfer = from.device != to.device;
  return {.value = tensor::ValueId{step.value},
          .from = transfer ? profile.devices[from.device].name : from.layout,
          .to = transfer ? profile.devices[to.device].name : to.layout,
          .transfer = transfer,
          .time = step.price.time};
}

}  // namespace

Estimate estimate(const tensor::Graph& graph, const Context& context) {
  const Profile& profile = *context.profile;
  const SingleWays single = single_ways(graph, profile.folds_constants);
  const Workload workload(single.alternatives, context);
  const Schedule plan = schedule(workload, single.results);

  Estimate result{.peak_memory = static_cast<std::int64_t>(std::min(peak_bytes(plan), kMostBytes)),
                  .nodes = std::vector<NodeCost>(graph.nodes.size()),
                  .assumed_sizes = workload.assumed_sizes()};
  std::vector<std::uint32_t> node_of(workload.size());
  for (std::uint32_t node = 0; node < graph.nodes.size(); ++node) {
    node_of[single.results[node]] = node;
    result.nodes[node].kernel = node;
  }
  Tally tally;
  std::set<std::string> paid;
  double size_time = 0;
  for (const Step& step : plan.steps) {
    if (step.name.empty()) continue;
    double time = step.price.time;
    if (step.overhead && paid.insert(step.overhead->key).second) {
      (step.overhead->name == kSizeNodes ? size_time : time) += step.overhead->time;
    }
    tally.add(step.name, 1, time);
    result.failing_kernels += step.fails ? 1 : 0;
    if (step.conversion != nullptr)
      result.conversions.push_back(describe_conversion(step, profile));
    for (const WayId way : step.ways) {
      NodeCost& node = result.nodes[node_of[way.value]];
      // A node with several readers may run alone and as a part of their kernels too.
      if (node.device.empty()) {
        node.kernel = node_of[step.value];
        node.device = profile.device_of(step.place).name;
        node.layout = profile.places[step.place].layout;
      }
      if (way.value == step.value) node.time += time;
    }
  }
  tally.add(kSizeNodes, 0, std::max(size_time, graph.absorbed_nodes * profile.launch(kHost)));
  tally.add("(each run)", 0, profile.rates[profile.run_overhead].microseconds);
  tally.write_to(result);
  return result;
}

}  // namespace onnxsat::cost
