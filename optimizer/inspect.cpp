#include "optimizer/inspect.h"

#include <algorithm>

#include "io/wording.h"
#include "runtime/isolation.h"
#include "tensor/bodies.h"

namespace onnxsat::optimizer {
namespace {

using tensor::ElementType;

// A model up to this size loads in a moment.
constexpr std::int64_t kQuickToLoad = 32 << 20;

bool computes_in(const tensor::Graph& graph, const std::function<bool(ElementType)>& is_wanted) {
  const auto has_it = [&](tensor::ValueId id) {
    return id != tensor::kAbsent && is_wanted(graph[id].type.element);
  };
  const auto body_has_it = [&](const tensor::Body& body) { return computes_in(*body, is_wanted); };
  return std::ranges::any_of(graph.nodes, [&](const tensor::Node& node) {
    return std::ranges::any_of(node.outputs, has_it) ||
           std::ranges::any_of(bodies_of(node.op), body_has_it);
  });
}

// The runtime fuses patterns into kernels that it has for float32 only, most of all on float64.
// It also has other kernels, and other checks, in each opset.
bool may_not_load(const Job& job) {
  if (job.converts_opset) return true;
  return computes_in(job.graph, [&](ElementType type) {
    const bool is_usual =
        type == ElementType::float32 || type == ElementType::int64 || type == ElementType::boolean;
    return type == ElementType::float64 || (!is_usual && job.before.bytes <= kQuickToLoad);
  });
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
  const std::string cause = may_not_load(job) ? why_it_does_not_load(model, options.may_fork) : "";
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
