#include "cli/placement.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "io/wording.h"

namespace onnxsat::cli {

std::string cost_label(const cost::Context& context) {
  return fmt::format("{} ({})", context.timer ? "cost from timed kernels" : "modelled cost",
                     io::printable(cost::name_of(*context.profile)));
}

std::string node_name(const tensor::Graph& graph, std::size_t position) {
  const tensor::Node& node = graph.nodes[position];
  const bool has_result = !node.outputs.empty() && node.outputs[0] != tensor::kAbsent;
  return node.name.empty() && has_result ? graph[node.outputs[0]].name : node.name;
}

std::string placement_line(const optimizer::Figures& figures) {
  int transfers = 0;
  double time = 0;
  for (const cost::Conversion& conversion : figures.estimate.conversions) {
    if (!conversion.transfer) continue;
    ++transfers;
    time += conversion.time;
  }
  if (transfers == 0) return "";
  std::map<std::string, int> counts;
  for (const cost::NodeCost& node : figures.estimate.nodes) {
    if (!node.device.empty()) ++counts[node.device];
  }
  std::string line = "devices ";
  for (const auto& [device, count] : counts) {
    line += fmt::format("{} node{} on {}, ", count, count == 1 ? "" : "s", io::printable(device));
  }
  return line + fmt::format("{} transfer{} modelled at {}\n", transfers, transfers == 1 ? "" : "s",
                            microseconds(time));
}

Json placement_json(const optimizer::Figures& figures) {
  Json nodes = Json::array();
  for (std::size_t position = 0; position < figures.graph.nodes.size(); ++position) {
    const cost::NodeCost& cost = figures.estimate.nodes[position];
    if (cost.device.empty()) continue;
    nodes.push_back({{"name", node_name(figures.graph, position)},
                     {"operator", figures.graph.nodes[position].op.type},
                     {"device", cost.device},
                     {"layout", cost.layout},
                     {"cost", cost.time}});
    if (cost.kernel != position) nodes.back()["fused_into"] = node_name(figures.graph, cost.kernel);
  }
  Json result = {
      {"nodes", std::move(nodes)}, {"transfers", Json::array()}, {"conversions", Json::array()}};
  for (const cost::Conversion& conversion : figures.estimate.conversions) {
    result[conversion.transfer ? "transfers" : "conversions"].push_back(
        {{"tensor", figures.graph[conversion.value].name},
         {"from", conversion.from},
         {"to", conversion.to},
         {"cost", conversion.time}});
  }
  return result;
}

}  // namespace onnxsat::cli
