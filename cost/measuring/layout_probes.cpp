#include "cost/measuring/layout_probes.h"

#include <fmt/format.h>

#include <algorithm>

#include "cost/measuring/benchmarks.h"
#include "frontend/schema.h"

namespace onnxsat::cost {
namespace {

// From here on, the probes' spelling is valid.
constexpr int kOldestProbedOpset = 13;
constexpr std::string_view kBlockedDomain = "com.microsoft.nchwc";

// How many channels the runtime pads one filter to.
std::optional<std::int64_t> probe_block(runtime::Runner& runner) {
  const auto model = runner.executed(
      build_trial({"float[1,32,8,8] x, float[1,32,1,1] w", "y = Conv(x, w)"}).model);
  if (!model) return std::nullopt;
  for (const tensor::Node& node : model->graph.nodes) {
    if (node.op.domain != kBlockedDomain || node.op.type != "Conv") continue;
    if (const auto& filters = model->graph[node.inputs[1]].data) return filters->sizes()[0];
  }
  return 1;
}

// Whether nodes that make b from a Conv's activated result, a, stay in the blocked layout.
bool stays_blocked(runtime::Runner& runner, std::string_view nodes, int opset) {
  const Trial trial =
      build_trial({"float[1,32,8,8] x, float[32,32,1,1] w, float[32] wb",
                   fmt::format("c = Conv(x, w) a = Relu(c) {} y = Conv(b, w)", nodes), opset});
  const auto leaves = [](const tensor::Node& node) { return node.op.type == "ReorderOutput"; };
  const auto model = runner.executed(trial.model);
  return model && std::ranges::count_if(model->graph.nodes, leaves) == 1;
}

int last_blocked_opset(runtime::Runner& runner, std::string_view nodes) {
  int opset = kOldestProbedOpset;
  try {
    while (opset < frontend::newest_opset() && stays_blocked(runner, nodes, opset + 1)) ++opset;
  } catch (const runtime::RunnerFailure&) {
    throw;
  } catch (const Error&) {
    // The runtime knows no later opset, so there is no limit to record.
    return frontend::newest_opset();
  }
  return opset;
}

}  // namespace

std::map<std::string, std::int64_t> probe_layouts(runtime::Runner& runner) {
  if (runner.identity().runtime != runtime::linked_runner()->identity().runtime) return {};
  const auto block = probe_block(runner);
  if (!block) return {};
  if (*block == 1) return {{"block", 1}};
  const auto last = [&](std::string_view nodes) { return last_blocked_opset(runner, nodes); };
  return {{"block", *block},
          {"keeps_activations",
           stays_blocked(runner, "s = Sigmoid(a) b = Mul(a, s)", kOldestProbedOpset) ? 1 : 0},
          {"last_conv_opset", last("b = Tanh(a)")},
          {"last_normalization_opset", last("b = BatchNormalization(a, wb, wb, wb, wb)")},
          {"last_average_opset", last("b = AveragePool<kernel_shape=[2,2]>(a)")},
          {"last_resize_opset",
           last(R"(s = Constant<value=float[4]{1,1,2,2}>() b = Resize<mode="linear">(a, , s))")}};
}

}  // namespace onnxsat::cost
