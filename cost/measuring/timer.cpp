// Times one kernel as the runtime would run it inside a model: with constant weights, all its own
// rewrites on, and in the blocked layout if it would be there. A kernel that only follows its
// inputs into that layout gets a small Conv in front of each. The linked runtime's profiler tells
// the kernel from those and from the conversions around it, which the model prices apart. Another
// runner times only the whole, of which the kernel gets its modelled share.

#include "cost/measuring/timer.h"

#include <fmt/format.h>

#include <algorithm>

#include "cost/measuring/benchmarks.h"
#include "cost/measuring/calibrate.h"
#include "cost/measuring/timing_cache.h"
#include "cost/model/estimate.h"
#include "cost/model/measured.h"
#include "cost/target/work.h"
#include "frontend/lower.h"
#include "io/error.h"
#include "runtime/timing.h"
#include "tensor/operator.h"

namespace onnxsat::cost {
namespace {

using tensor::ValueId;

// Below this, the profiler's own cost is too large a part; above the others, timing takes too long.
constexpr double kShortestTimed = 10;
constexpr double kLongestTimed = 2e5;
constexpr double kMostBytes = 5e8;
constexpr double kMicrosecondsForEach = 2e4;
constexpr int kFewestRuns = 3;
constexpr int kMostRuns = 25;
constexpr int kSamplesOfAWhole = 5;
constexpr int kWidelyKnownOpset = 13;
constexpr std::string_view kFeeder = "feeder";

// A graph of one kernel's site. Its data is made only when it has to run.
class KernelGraph {
 public:
  KernelGraph(const Kernel& kernel, const Workload& workload, bool blocked_inputs)
      : kernel_(kernel), workload_(workload), blocked_inputs_(blocked_inputs) {
    std::vector<std::uint32_t> wanted = {kernel.site.way.value};
    for (auto way = kernel.ways.rbegin(); way != kernel.ways.rend(); ++way) {
      if (!std::ranges::contains(wanted, way->value)) continue;
      if (std::ranges::contains(kernel.site.operands, way->value)) continue;
      ways_.insert(ways_.begin(), *way);
      wanted.append_range(workload.way(*way).operands);
    }
  }

  // Equal for kernels that take equally long.
  [[nodiscard]] std::string description() const {
    std::string text =
        fmt::format("opset {}{}", workload_.context().opset, blocked_inputs_ ? ", blocked" : "");
    for (const WayId id : ways_) {
      const Way& way = workload_.way(id);
      text += "; " + to_string(at_typical_sizes(*way.op, workload_));
      for (const std::uint32_t operand : way.operands) {
        const SizedTensor& tensor = workload_[operand];
        text +=
            fmt::format(" {}{}", tensor.constant ? "constant " : "", to_string(type_of(tensor)));
        if (tensor.uniform && tensor.count == 1) text += fmt::format("={}", *tensor.uniform);
      }
    }
    return text;
  }

  // Throws Error if the typical sizes do not fit each other.
  void build() {
    for (const WayId id : ways_) {
      const Way& way = workload_.way(id);
      const tensor::Op op = at_typical_sizes(*way.op, workload_);
      std::vector<ValueId> operands;
      for (const std::uint32_t operand : way.operands) {
        if (!ids_.contains(operand))
          ids_[operand] = add_operand(workload_[operand], index_limit(way));
        operands.push_back(ids_[operand]);
      }
      ids_[id.value] = graph.add(op.type, operands, op.attributes);
    }
    graph.add_output("result", ids_[kernel_.site.way.value]);
  }

  tensor::Graph graph;
  runtime::NamedTensors inputs;

 private:
  static tensor::TensorType type_of(const SizedTensor& tensor) {
    return {.element = tensor.type->element, .shape = tensor::to_shape(tensor.sizes)};
  }

  [[nodiscard]] std::int64_t index_limit(const Way& way) const {
    if (!way.op->is("Gather")) return 2;
    return workload_[way.operands[0]].sizes.at(static_cast<std::size_t>(way.op->integer("axis")));
  }

  ValueId add_input(const tensor::Tensor& data) {
    const std::string name = fmt::format("input{}", inputs.size());
    inputs.emplace(name, data);
    return graph.add_input(name, data.type());
  }

  ValueId add_operand(const SizedTensor& operand, std::int64_t limit) {
    const tensor::ElementType element = operand.type->element;
    if (operand.constant && operand.uniform && operand.count == 1) {
      return graph.add_constant(
          tensor::Tensor::scalar(element, *operand.uniform).reshaped(operand.sizes));
    }
    if (operand.constant) return graph.add_constant(sample_tensor(element, operand.sizes, limit));
    if (!blocked_inputs_ || operand.sizes.size() != 4) {
      return add_input(sample_tensor(element, operand.sizes, limit));
    }
    // With its Relu, the Conv takes in nothing more.
    tensor::Tensor::Sizes one_channel = operand.sizes;
    one_channel[1] = 1;
    const ValueId source = add_input(sample_tensor(element, one_channel, limit));
    const ValueId filters =
        graph.add_constant(sample_tensor(element, {operand.sizes[1], 1, 1, 1}, 1));
    const ValueId fed = graph.add("Relu", {graph.add("Conv", {source, filters})});
    for (tensor::Node& node : std::span(graph.nodes).last(2)) {
      node.name = fmt::format("{}{}", kFeeder, index_of(node.outputs[0]));
      graph[node.outputs[0]].name = node.name + "_result";
    }
    return fed;
  }

  const Kernel& kernel_;
  const Workload& workload_;
  bool blocked_inputs_;
  std::vector<WayId> ways_;
  std::map<std::uint32_t, ValueId> ids_;
};

// An opaque operator may need meaningful data, and float16 is priced with its casts apart.
bool can_time(const Kernel& kernel, const Workload& workload) {
  return std::ranges::all_of(kernel.ways, [&](WayId id) {
    const Way& way = workload.way(id);
    const auto suits = [&](std::uint32_t value) {
      return value != kNoValue && workload[value].bytes < kMostBytes &&
             workload[value].type->element != tensor::ElementType::float16;
    };
    return way.op->definition != nullptr && suits(id.value) &&
           workload[id.value].type->element == tensor::ElementType::float32 &&
           !way.operands.empty() && std::ranges::all_of(way.operands, suits);
  });
}

tensor::Model lowered(const tensor::Graph& graph, int opset) {
  constexpr int kIrVersion = 10;
  return frontend::lower(graph, {.ir_version = kIrVersion, .opsets = {{"", opset}}},
                         {.runtime_ops = true});
}

class RuntimeTimer final : public KernelTimer {
 public:
  RuntimeTimer(std::shared_ptr<runtime::Runner> runner, int threads, const std::string& folder,
               std::function<void(const Error&)> on_refusal)
      : runner_(std::move(runner)),
        on_refusal_(std::move(on_refusal)),
        options_{.threads = threads},
        cache_(folder, fmt::format("{} {} threads {}", processor_name(),
                                   runner_->identity().setting, threads)) {}

  double time(const Kernel& kernel, const Placement& placement, const Workload& workload,
              double modelled) override {
    if (modelled < kShortestTimed || modelled > kLongestTimed || !can_time(kernel, workload)) {
      return modelled;
    }
    KernelGraph trial(kernel, workload, placement.follows && placement.reads != kHost);
    try {
      return runner_->is_linked() ? by_profiler(trial, workload.context().opset, modelled)
                                  : by_share(trial, workload.context(), modelled);
    } catch (const runtime::RunnerFailure&) {
      throw;
    } catch (const Error&) {
      // The runtime has no such kernel, or the opset no such operator.
      return modelled;
    }
  }

 private:
  double by_profiler(KernelGraph& trial, int opset, double modelled) {
    const std::string key = trial.description();
    if (const auto known = cache_.find(key)) return *known;
    trial.build();
    const double measured = measure(trial, opset, modelled);
    cache_.store(key, measured);
    return measured;
  }

  // The cache holds the whole's time, which does not depend on the profile.
  double by_share(KernelGraph& trial, const Context& context, double modelled) {
    const std::string key = trial.description();
    trial.build();
    std::optional<double> whole = cache_.find(key);
    if (!whole) {
      whole = time_whole(lowered(trial.graph, context.opset), trial.inputs);
      if (!whole) return modelled;
      cache_.store(key, *whole);
    }
    const Context untimed{context.profile, context.opset, context.threads};
    return *whole * std::min(modelled / estimate(trial.graph, untimed).total, 1.0);
  }

  std::optional<double> time_whole(const tensor::Model& model,
                                   const runtime::NamedTensors& inputs) {
    try {
      return 1e6 * runtime::median_seconds(*runner_->load(model, inputs, options_.threads),
                                           kSamplesOfAWhole);
    } catch (const runtime::RunnerFailure&) {
      throw;
    } catch (const Error& refusal) {
      require_some_model_runs();
      if (on_refusal_) std::exchange(on_refusal_, nullptr)(refusal);
      return std::nullopt;
    }
  }

  // Else every cost would be modelled, and called timed.
  void require_some_model_runs() {
    const Trial plainest = build_trial({"float[1,8,8,8] x", "y = Add(x, x)", kWidelyKnownOpset});
    try {
      runtime::try_out(*runner_, plainest.model, plainest.inputs, options_.threads);
    } catch (const Error& error) {
      throw runtime::RunnerFailure(error.place(), error.cause());
    }
  }

  // What the profiler reports for a node that does next to nothing.
  double profiler_overhead() {
    if (!overhead_) {
      const Trial idle = build_trial({"float[1] x", "a = Neg(x) y = Abs(a)"});
      overhead_ = runtime::profile(idle.model, idle.inputs, kMostRuns).back().microseconds;
    }
    return *overhead_;
  }

  double measure(const KernelGraph& trial, int opset, double modelled) {
    const tensor::Model model = lowered(trial.graph, opset);
    const int runs =
        std::clamp(static_cast<int>(kMicrosecondsForEach / modelled), kFewestRuns, kMostRuns);
    double all = 0;
    double own = 0;
    for (const runtime::NodeTime& node : runtime::profile(model, trial.inputs, runs, options_)) {
      const double time = std::max(node.microseconds - profiler_overhead(), 0.0);
      all += time;
      const bool converts =
          node.type.starts_with("Reorder") && !trial.graph.nodes.back().op.is("Transpose");
      if (!converts && !node.name.contains(kFeeder)) own += time;
    }
    if (own == 0) return modelled;
    // The profiler reads the wall clock, which also counts other processes' turns.
    runtime::Session session(model, options_);
    session.time(trial.inputs, 2);
    const double whole = session.time(trial.inputs, runs) * 1e6;
    return own * std::min(whole / all, 1.0);
  }

  std::shared_ptr<runtime::Runner> runner_;
  std::function<void(const Error&)> on_refusal_;
  runtime::SessionOptions options_;
  TimingCache cache_;
  std::optional<double> overhead_;
};

}  // namespace

std::shared_ptr<KernelTimer> open_timer(const Context& context, const std::string& cache_folder,
                                        std::function<void(const Error&)> on_refusal) {
  return std::make_shared<RuntimeTimer>(
      context.runner, context.threads, cache_folder.empty() ? default_cache_folder() : cache_folder,
      std::move(on_refusal));
}

}  // namespace onnxsat::cost
