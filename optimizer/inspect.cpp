#include "optimizer/inspect.h"

#include <algorithm>

#include "io/wording.h"
#include "runtime/isolation.h"
#include "tensor/bodies.h"

namespace onnxsat::optimizer {
namespace {

using tensor::ElementType;

// A model up to this size loads in a moment.
constexpr std::int64_t kQuickBytes = 32 << 20;
constexpr std::int64_t kQuickNodes = 2000;

// The runtime fuses float64 patterns into kernels that it has for float32 only. And it refuses a
// model whose constants contradict ONNX's inference, which miscounts windows under `ceil_mode`.
bool invites_faults(const tensor::Graph& graph) {
  const auto is_double = [&](tensor::ValueId id) {
    return id != tensor::kAbsent && graph[id].type.element == ElementType::float64;
  };
  return std::ranges::any_of(graph.nodes, [&](const tensor::Node& node) {
    const tensor::AttributeValue* rounds_up = node.op.find("ceil_mode");
    return std::ranges::any_of(node.outputs, is_double) ||
           (rounds_up != nullptr && *rounds_up == tensor::AttributeValue(tensor::Term(1))) ||
           std::ranges::any_of(bodies_of(node.op),
                               [](const tensor::Body& body) { return invites_faults(*body); });
  });
}

bool is_worth_loading(const Job& job) {
  const bool is_quick = job.before.bytes <= kQuickBytes && job.before.nodes <= kQuickNodes;
  return is_quick || job.must_rewrite || invites_faults(job.graph);
}

// Empty if it loads.
std::string why_it_does_not_load(const tensor::Model& model, bool may_fork) {
  const auto load = [&]() -> std::string {
    try {
      const runtime::Session session(model, {.frugal = true});
      return "";
    } catch (const Error& error) {
      return error.cause();
    }
  };
  if (!may_fork) return load();
  const auto run = runtime::run_isolated([&](std::atomic<int>& /*progress*/) { return load(); });
  return run.crash.empty() ? run.answer : io::printable(run.crash);
}

// The user may ask for an opset that only a later runtime has.
bool is_too_new(const std::string& cause) {
  return cause.contains("under development") || cause.contains("Unsupported model IR version");
}

}  // namespace

Inspection inspect(const Job& job, const tensor::Model& model) {
  const Options& options = job.options;
  const std::string cause =
      is_worth_loading(job) ? why_it_does_not_load(model, options.may_fork) : "";
  if (!cause.empty() && !is_too_new(cause) &&
      why_it_does_not_load(job.input, options.may_fork).empty()) {
    return {.check = {.status = verify::CheckStatus::failed,
                      .message = "ONNX Runtime cannot load the result: " + cause},
            .trips_the_runtime = true};
  }
  if (!options.check) return {.check = {.message = "the check was turned off"}};
  if (options.progress) options.progress("checking");
  Inspection inspection{verify::check_numerically(job.input, model, *options.check)};
  inspection.trips_the_runtime =
      inspection.failed() && inspection.check.message.contains("attempting to re-use buffer");
  return inspection;
}

}  // namespace onnxsat::optimizer
