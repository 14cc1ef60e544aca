// The order with the least peak memory is NP-hard to find. Two heuristics are tried, and the true
// cost judges them: one runs whichever ready node frees the most, and one goes depth first into
// the operand that needs the most room beyond its result, which is optimal for trees.

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "cost/model/estimate.h"
#include "cost/target/workload.h"

namespace onnxsat::cost {
namespace {

using Order = std::vector<std::uint32_t>;

// Nodes and the memory that they pass to each other.
struct Flow {
  // By value.
  std::vector<double> bytes;
  std::vector<std::uint32_t> producer;
  std::vector<std::vector<std::uint32_t>> readers;
  std::vector<bool> is_output;
  // By node; each input once.
  std::vector<std::vector<std::size_t>> inputs;
  std::vector<std::vector<std::size_t>> outputs;
  std::vector<double> written;
};

Flow flow_of(const tensor::Graph& graph, const Context& context) {
  const SingleWays single = single_ways(graph, true);
  const Workload workload(single.alternatives, context);
  Flow flow{.producer = tensor::producers(graph)};
  flow.readers.resize(graph.values.size());
  flow.is_output.resize(graph.values.size());
  for (std::uint32_t value = 0; value < graph.values.size(); ++value) {
    flow.bytes.push_back(workload[value].constant ? 0 : workload[value].bytes);
  }
  for (const tensor::Output& output : graph.outputs) flow.is_output[index_of(output.value)] = true;
  for (std::uint32_t node = 0; node < graph.nodes.size(); ++node) {
    auto& inputs = flow.inputs.emplace_back();
    for (const tensor::ValueId input : graph.nodes[node].inputs) {
      if (input == tensor::kAbsent) continue;
      auto& readers = flow.readers[index_of(input)];
      if (!readers.empty() && readers.back() == node) continue;
      readers.push_back(node);
      inputs.push_back(index_of(input));
    }
    auto& outputs = flow.outputs.emplace_back();
    double& written = flow.written.emplace_back();
    for (const tensor::ValueId output : graph.nodes[node].outputs) {
      if (output == tensor::kAbsent) continue;
      outputs.push_back(index_of(output));
      written += flow.bytes[index_of(output)];
    }
  }
  return flow;
}

class FreeingFirst {
 public:
  explicit FreeingFirst(const Flow& flow)
      : flow_(flow),
        growth_(flow.written),
        waiting_(flow.inputs.size()),
        done_(flow.inputs.size()) {
    for (std::size_t value = 0; value < flow.readers.size(); ++value) {
      unread_.push_back(flow.readers[value].size());
      if (flow.producer[value] == tensor::kNoProducer) continue;
      for (const std::uint32_t reader : flow.readers[value]) ++waiting_[reader];
    }
    for (std::size_t value = 0; value < flow.readers.size(); ++value) credit_last_reader(value);
    for (std::uint32_t node = 0; node < waiting_.size(); ++node) {
      if (waiting_[node] == 0) ready_.emplace(growth_[node], node);
    }
  }

  Order order() {
    Order result;
    while (!ready_.empty()) {
      const std::uint32_t node = ready_.extract(ready_.begin()).value().second;
      result.push_back(node);
      done_[node] = true;
      for (const std::size_t input : flow_.inputs[node]) {
        --unread_[input];
        credit_last_reader(input);
      }
      for (const std::size_t output : flow_.outputs[node]) {
        for (const std::uint32_t reader : flow_.readers[output]) {
          if (--waiting_[reader] == 0) ready_.emplace(growth_[reader], reader);
        }
      }
    }
    return result;
  }

 private:
  void credit_last_reader(std::size_t value) {
    if (unread_[value] != 1 || flow_.is_output[value]) return;
    for (const std::uint32_t reader : flow_.readers[value]) {
      if (done_[reader]) continue;
      const bool was_ready = ready_.erase({growth_[reader], reader}) > 0;
      growth_[reader] -= flow_.bytes[value];
      if (was_ready) ready_.emplace(growth_[reader], reader);
    }
  }

  const Flow& flow_;
  // By node: the bytes that it writes, less those that it frees.
  std::vector<double> growth_;
  std::vector<std::size_t> waiting_;
  std::vector<bool> done_;
  std::vector<std::size_t> unread_;
  std::set<std::pair<double, std::uint32_t>> ready_;
};

Order deepest_first(const Flow& flow) {
  const std::size_t count = flow.inputs.size();
  // By node: the peak of computing it as if it were a tree, and what feeds it in the order to go.
  std::vector<double> room(count);
  std::vector<Order> feeders(count + 1);
  const auto sort_by_spare_room = [&](Order& nodes) {
    std::ranges::stable_sort(nodes, std::greater{},
                             [&](std::uint32_t node) { return room[node] - flow.written[node]; });
  };
  for (std::uint32_t node = 0; node < count; ++node) {
    for (const std::size_t input : flow.inputs[node]) {
      if (flow.producer[input] != tensor::kNoProducer)
        feeders[node].push_back(flow.producer[input]);
    }
    sort_by_spare_room(feeders[node]);
    double held = 0;
    for (const std::uint32_t feeder : feeders[node]) {
      room[node] = std::max(room[node], held + room[feeder]);
      held += flow.written[feeder];
    }
    room[node] = std::max(room[node], held + flow.written[node]);
    const auto unread = [&](std::size_t value) { return flow.readers[value].empty(); };
    if (std::ranges::all_of(flow.outputs[node], unread)) feeders[count].push_back(node);
  }
  sort_by_spare_room(feeders[count]);

  Order order;
  std::vector<bool> seen(count);
  std::vector<std::pair<std::uint32_t, std::size_t>> stack = {{count, 0}};
  while (!stack.empty()) {
    auto& [node, next] = stack.back();
    if (next == feeders[node].size()) {
      if (node != count) order.push_back(node);
      stack.pop_back();
    } else if (const std::uint32_t feeder = feeders[node][next++]; !seen[feeder]) {
      seen[feeder] = true;
      stack.emplace_back(feeder, 0);
    }
  }
  return order;
}

}  // namespace

void order_for_memory(tensor::Graph& graph, const Context& context) {
  const Flow flow = flow_of(graph, context);
  const std::vector<tensor::Node> given = graph.nodes;
  std::int64_t least = estimate(graph, context).peak_memory;
  for (const Order& order : {FreeingFirst(flow).order(), deepest_first(flow)}) {
    std::vector<tensor::Node> nodes;
    for (const std::uint32_t node : order) nodes.push_back(given[node]);
    std::swap(graph.nodes, nodes);
    const std::int64_t peak = estimate(graph, context).peak_memory;
    if (peak >= least) std::swap(graph.nodes, nodes);
    least = std::min(least, peak);
  }
}

}  // namespace onnxsat::cost
