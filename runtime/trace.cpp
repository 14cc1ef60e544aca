#include "runtime/trace.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "io/error.h"

namespace onnxsat::runtime {
namespace {

using nlohmann::json;

constexpr std::string_view kKernelSuffix = "_kernel_time";

// From [{"float": [1, 3]}, ...].
std::vector<tensor::TensorType> types_in(const json& list) {
  std::vector<tensor::TensorType> types;
  for (const json& entry : list) {
    for (const auto& [name, sizes] : entry.items()) {
      types.push_back({tensor::element_type_named(name).value_or(tensor::ElementType::undefined),
                       tensor::to_shape(sizes.get<std::vector<std::int64_t>>())});
    }
  }
  return types;
}

std::vector<NodeTime> collect(const json& events, int skipped_runs) {
  std::vector<NodeTime> nodes;
  std::map<std::string, std::size_t> positions;
  // By node and run. A node in a loop has several events in one run.
  std::vector<std::vector<double>> samples;
  int run = -skipped_runs;
  for (const json& event : events) {
    auto name = event.value("name", "");
    if (name == "model_run") ++run;
    if (run < 0 || !name.ends_with(kKernelSuffix)) continue;
    name.resize(name.size() - kKernelSuffix.size());
    const auto [entry, is_new] = positions.emplace(name, nodes.size());
    if (is_new) {
      const json& details = event.at("args");
      nodes.push_back({name, details.value("op_name", ""), 0,
                       types_in(details.value("input_type_shape", json::array())),
                       types_in(details.value("output_type_shape", json::array()))});
      samples.emplace_back();
    }
    samples[entry->second].resize(run + 1);
    samples[entry->second].back() += event.value("dur", 0.0);
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    std::ranges::sort(samples[i]);
    nodes[i].microseconds = samples[i][samples[i].size() / 2];
  }
  return nodes;
}

}  // namespace

std::vector<NodeTime> parse_trace(std::string_view text, int skipped_runs) {
  try {
    return collect(json::parse(text), skipped_runs);
  } catch (const json::exception& failure) {
    throw Error("ONNX Runtime", std::string("its profile cannot be read: ") + failure.what());
  }
}

}  // namespace onnxsat::runtime
