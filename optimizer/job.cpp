#include "optimizer/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "cost/target/profile.h"
#include "frontend/model_file.h"
#include "frontend/schema.h"
#include "frontend/tied_weights.h"
#include "optimizer/obstacles.h"
#include "optimizer/rule_set.h"
#include "optimizer/search.h"
#include "verify/numeric/assumed_sizes.h"

namespace onnxsat::optimizer {
namespace {

// A tiny file may grow by this much whatever --max-growth says.
constexpr std::int64_t kSlackBytes = 8192;
constexpr int kOldestModelledOpset = 7;

std::int64_t grown(std::int64_t bytes, double factor) {
  return static_cast<std::int64_t>(std::min(static_cast<double>(bytes) * factor, 0x1p60));
}

void settle_dialect(Job& job) {
  Options& options = job.options;
  int& opset = options.dialect.opset;
  job.converts_opset = opset != 0 && opset != opset_of(job.input);
  if (job.converts_opset && (opset < kOldestModelledOpset || opset > frontend::newest_opset())) {
    throw Error("--opset", fmt::format("{} is not from {} to {}", opset, kOldestModelledOpset,
                                       frontend::newest_opset()));
  }
  if (opset == 0) opset = opset_of(job.input);
  options.context.opset = opset;
  options.dialect.missing_kernels = cost::missing_kernels_of(*options.context.profile);
  options.dialect.limits.tighten(options.context.profile->limits);
}

void settle_input(Job& job) {
  const auto freeze = [&] {
    job.initializers_frozen = frontend::settle_initializers(job.input, job.options.initializers);
  };
  // Before IR version 4 a runtime takes every initializer for a constant, so it is priced so too.
  const bool were_constants = job.input.ir_version < 4;
  if (were_constants) freeze();
  job.before = job.figures(job.input);
  if (!were_constants) freeze();
  const Options& options = job.options;
  const auto wanted =
      is_restricted(job.input, options) ? std::optional(options.dialect) : std::nullopt;
  const bool is_as_before = (were_constants || job.initializers_frozen == 0) && !wanted;
  Figures start = is_as_before ? job.before
                               : figures_of(job.input, job.given_context, options.inputs,
                                            options.assumptions, {}, wanted);
  job.graph = std::move(start.graph);
  job.options.context.sizes = job.all_sizes = std::move(start.sizes);
  job.all_sizes.merge(start.estimate.assumed_sizes);
}

// Only the normal form knows the ranks, and it lacks the nodes that are dead or were spelled out.
bool is_within_limits(const Job& job) {
  const tensor::HardLimits& limits = job.options.dialect.limits;
  if (!frontend::breaches_of(job.input.graph, limits).empty()) return false;
  if (!limits.max_rank) return true;
  tensor::Graph live = job.input.graph;
  remove_dead_nodes(live);
  return count_nodes(live) == job.before.nodes &&
         count_nodes(job.graph) == count_nodes(job.before.graph) &&
         frontend::breaches_of(job.graph, {.max_rank = limits.max_rank}).empty();
}

void settle_samples(Job& job) {
  for (const TypicalRun& run : job.options.further_runs) {
    Sample sample{job.given_context, job.given_context};
    sample.given_context.sizes = run.sizes;
    Figures figures =
        figures_of(job.input, sample.given_context, run.inputs, job.options.assumptions);
    sample.context.sizes = std::move(figures.sizes);
    sample.context.sizes.merge(figures.estimate.assumed_sizes);
    sample.cost_before = figures.estimate.total;
    job.samples.push_back(std::move(sample));
  }
}

}  // namespace

std::unique_ptr<Job> prepare(tensor::Model input, Options options) {
  auto job = std::make_unique<Job>(std::move(input), std::move(options));
  settle_dialect(*job);
  std::erase_if(job->options.rules,
                [&](const rules::Rule* rule) { return !can_pay(*rule, job->options); });
  job->given_context = job->options.context;
  settle_input(*job);
  settle_samples(*job);
  if (auto& check = job->options.check)
    check->assumed = verify::read_assumptions(job->input.graph, job->options.assumptions);
  job->must_rewrite =
      job->converts_opset || (job->options.dialect.limits.any() && !is_within_limits(*job));

  const std::int64_t on_disk = frontend::size_on_disk(job->input);
  const std::int64_t bytes = on_disk > 0 ? std::min(on_disk, job->before.bytes) : job->before.bytes;
  job->size_limit = grown(bytes, job->options.max_growth) + kSlackBytes;
  return job;
}

tensor::Model Job::lowered(tensor::Graph form) const {
  if (options.objective == cost::Objective::memory) cost::order_for_memory(form, options.context);
  // A model that does not import the standard domain must not gain it.
  frontend::Dialect dialect = options.dialect;
  if (!converts_opset) dialect.opset = 0;
  tensor::Model model = frontend::lower(form, input, dialect);
  const tensor::HardLimits& limits = dialect.limits;
  if (options.context.profile->folds_constants && options.dialect.opset >= kOldestModelledOpset &&
      limits.allows("Transpose") && limits.allows("Reshape"))
    frontend::store_tied_weights_once(model.graph);
  if (limits.any()) require_within(model.graph, limits);
  return model;
}

std::vector<double> Job::sample_costs(const tensor::Model& model) const {
  std::vector<double> costs;
  for (const auto& [sample, run] : std::views::zip(samples, options.further_runs)) {
    costs.push_back(figures_of(model, sample.given_context, run.inputs, options.assumptions,
                               sample.context.sizes)
                        .estimate.total);
  }
  return costs;
}

std::int64_t Job::spare_bytes() const {
  return std::max<std::int64_t>(size_limit - before.bytes, 0);
}

std::int64_t Job::spare_bytes(const tensor::Graph& body) const {
  return grown(constant_bytes(body), (options.max_growth - 1) / 2) + kSlackBytes / 8;
}

}  // namespace onnxsat::optimizer
