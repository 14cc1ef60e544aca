#include "optimizer/optimize.h"

#include <fmt/format.h>

#include <algorithm>

#include "cost/measuring/observed_sizes.h"

#include "frontend/model_file.h"
#include "frontend/schema.h"
#include "io/wording.h"
#include "optimizer/lowest_peak.h"
#include "optimizer/rule_set.h"
#include "runtime/fold.h"
#include "tensor/bodies.h"

namespace onnxsat::optimizer {
namespace {

using tensor::Body;
using tensor::Graph;
using tensor::Model;

// A tiny file may grow by this much whatever --max-growth says.
constexpr std::int64_t kSlackBytes = 8192;
constexpr int kOldestModelledOpset = 7;
// Costs that differ by less are sums of the same times in another order.
constexpr double kSameCost = 1 + 1e-9;
constexpr int kSizeRetries = 3;

Graph normal_form(const Model& model, const cost::Profile& target) {
  return frontend::normalize(model, {.evaluate = runtime::evaluate_constants,
                                     .missing_kernels = cost::missing_kernels_of(target)});
}

int opset_of(const Model& model) {
  return standard_opset(model).value_or(frontend::newest_opset());
}

void count_operators(const Graph& graph, std::map<std::string, std::int64_t>& counts) {
  for (const tensor::Node& node : graph.nodes) {
    ++counts[node.op.domain.empty() ? node.op.type : node.op.domain + "." + node.op.type];
    for_each_body(node.op, [&](const Body& body) { count_operators(*body, counts); });
  }
}

void count_rules(const Search& search, std::map<std::string, int>& counts) {
  const auto& applications = search.saturator().applications();
  for (const std::size_t used :
       search.snapshot().applications_used(search.selection().choices, applications)) {
    ++counts[applications[used].rule->name];
  }
}

std::int64_t grown(std::int64_t bytes, double factor) {
  return static_cast<std::int64_t>(std::min(static_cast<double>(bytes) * factor, 0x1p60));
}

}  // namespace

Figures figures_of(const Model& model, cost::Context context, const runtime::NamedTensors& inputs) {
  context.opset = opset_of(model);
  Figures figures{.nodes = tensor::count_nodes(model.graph),
                  .bytes = frontend::file_size(model),
                  .graph = normal_form(model, *context.profile)};
  count_operators(model.graph, figures.operators);
  if (!inputs.empty()) context.sizes.merge(cost::observe_sizes(figures.graph, model, inputs));
  figures.estimate = cost::estimate(figures.graph, context);
  figures.sizes = std::move(context.sizes);
  return figures;
}

std::string difference_message(const std::string& model, const std::string& difference) {
  return fmt::format("{}: the result differs, so nothing was written: {}", io::printable(model),
                     difference);
}

Optimization::Optimization(Model input, Options options)
    : input_(std::move(input)), options_(std::move(options)) {
  int& opset = options_.dialect.opset;
  converts_opset_ = opset != 0 && opset != opset_of(input_);
  if (converts_opset_ && (opset < kOldestModelledOpset || opset > frontend::newest_opset())) {
    throw Error("--opset", fmt::format("{} is not from {} to {}", opset, kOldestModelledOpset,
                                       frontend::newest_opset()));
  }
  if (opset == 0) opset = opset_of(input_);
  options_.context.opset = opset;
  options_.dialect.missing_kernels = cost::missing_kernels_of(*options_.context.profile);
  std::erase_if(options_.rules, [&](const rules::Rule* rule) { return !can_pay(*rule, options_); });
  given_context_ = options_.context;

  // Before IR version 4 a runtime takes every initializer for a constant, so it is priced so too.
  const bool were_constants = input_.ir_version < 4;
  if (were_constants)
    initializers_frozen_ = frontend::settle_initializers(input_, options_.initializers);
  before_ = figures(input_);
  if (!were_constants)
    initializers_frozen_ = frontend::settle_initializers(input_, options_.initializers);
  Figures start = were_constants || initializers_frozen_ == 0 ? before_ : figures(input_);
  Graph graph = std::move(start.graph);
  options_.context.sizes = std::move(start.sizes);

  if (converts_opset_) frontend::decompose(graph, options_.dialect);

  const std::int64_t on_disk = frontend::size_on_disk(input_);
  size_limit_ =
      grown(on_disk > 0 ? std::min(on_disk, before_.bytes) : before_.bytes, options_.max_growth) +
      kSlackBytes;
  search_ = std::make_unique<Search>(with_optimized_bodies(std::move(graph)), input_, options_,
                                     std::max<std::int64_t>(size_limit_ - before_.bytes, 0));
  search_->run();
  finish();
  if (options_.objective == cost::Objective::memory) choose_lowest_peak(*this);
}

// Bodies are optimized in e-graphs of their own, innermost first.
Graph Optimization::with_optimized_bodies(Graph graph) {
  for (tensor::Node& node : graph.nodes)
    for_each_body(node.op, [&](Body& body) { body = optimize_body(body); });
  return graph;
}

Body Optimization::optimize_body(const Body& body) {
  const std::int64_t spare =
      grown(constant_bytes(*body), (options_.max_growth - 1) / 2) + kSlackBytes / 8;
  Search search(with_optimized_bodies(*body), input_, options_, spare);
  search.run();
  Graph best = search.best();
  count_rules(search, rules_used_in_bodies_);
  return std::make_shared<const Graph>(std::move(best));
}

Figures Optimization::figures(const Model& model) const {
  return figures_of(model, given_context_, options_.inputs);
}

void Optimization::set_output(Model model) {
  output_ = std::move(model);
  after_ = figures(output_);
}

bool Optimization::is_no_worse() const {
  if (options_.objective == cost::Objective::memory)
    return after_.estimate.peak_memory <= before_.estimate.peak_memory;
  return after_.estimate.total <= before_.estimate.total * kSameCost;
}

// The selection problem only approximates the true cost and the file's size, so both are checked
// on the model as it will be written.
void Optimization::finish() {
  for (int retry = 0; retry < kSizeRetries; ++retry) {
    set_output(lowered(search_->best()));
    if (after_.bytes <= size_limit_) break;
    search_->give_up_bytes(after_.bytes - size_limit_);
  }
  if (after_.bytes <= size_limit_ && (converts_opset_ || is_no_worse())) return;
  const bool adopted = adopt(search_->snapshot().original_choices());
  if (!converts_opset_ && !(adopted && is_no_worse())) keep_input();
}

Model Optimization::lowered(Graph graph) const {
  if (options_.objective == cost::Objective::memory)
    cost::order_for_memory(graph, options_.context);
  // A model that does not import the standard domain must not gain it.
  frontend::Dialect dialect = options_.dialect;
  if (!converts_opset_) dialect.opset = 0;
  return frontend::lower(graph, input_, dialect);
}

std::optional<Model> Optimization::variant(const tensor::Choices& choices) const {
  auto model =
      search_->realize(choices).transform([&](Graph graph) { return lowered(std::move(graph)); });
  return model && frontend::file_size(*model) <= size_limit_ ? model : std::nullopt;
}

bool Optimization::adopt(const tensor::Choices& choices) {
  auto model = variant(choices);
  if (!model) return false;
  search_->adopt(choices);
  keeps_input_ = false;
  set_output(std::move(*model));
  return true;
}

void Optimization::keep_input() {
  search_->adopt(search_->snapshot().original_choices());
  keeps_input_ = true;
  set_output(input_);
}

std::map<std::string, int> Optimization::rules_used() const {
  if (keeps_input_) return {};
  std::map<std::string, int> counts = rules_used_in_bodies_;
  count_rules(*search_, counts);
  return counts;
}

}  // namespace onnxsat::optimizer
