#include "optimizer/figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>

#include "cost/measuring/observed_sizes.h"
#include "frontend/model_file.h"
#include "frontend/normalize.h"
#include "frontend/schema.h"
#include "runtime/fold.h"
#include "tensor/bodies.h"
#include "tensor/likely_size.h"
#include "verify/numeric/assumed_sizes.h"

namespace onnxsat::optimizer {
namespace {

tensor::Graph normal_form(const tensor::Model& model, const cost::Profile& target,
                          std::span<const std::string> assumptions,
                          const std::optional<frontend::Dialect>& wanted) {
  return frontend::normalize(model, {.evaluate = runtime::evaluate_constants,
                                     .missing_kernels = cost::missing_kernels_of(target),
                                     .assumed = verify::read_assumptions(model.graph, assumptions),
                                     .wanted = wanted});
}

// Of the axes whose given size is not that of the first one with their name.
std::map<std::string, std::int64_t> sizes_unlike_their_names(const tensor::Graph& graph,
                                                             const runtime::NamedTensors& inputs) {
  std::map<std::string, std::int64_t> by_name;
  std::map<std::string, std::int64_t> unlike;
  const auto types = frontend::separate_axes(graph);
  for (const auto& [input, type] : std::views::zip(graph.inputs, types)) {
    const auto given = inputs.find(graph[input].name);
    if (given == inputs.end() || !type.shape) continue;
    for (const auto [size, number] : std::views::zip(*type.shape, given->second.sizes())) {
      if (size.kind() != tensor::TermKind::symbol) continue;
      if (by_name.emplace(tensor::likely(size).name(), number).first->second != number)
        unlike.emplace(size.name(), number);
    }
  }
  return unlike;
}

// Normalizing keeps names, which lead back from a normal form's values to the model's.
void name_all_values(tensor::Graph& graph) {
  for (const tensor::Node& node : graph.nodes) {
    for (const tensor::ValueId output : node.outputs) {
      if (output != tensor::kAbsent && graph[output].name.empty())
        graph[output].name = fmt::format("{} {}", node.op.type, index_of(output));
    }
  }
}

std::map<std::string, std::int64_t> inherited_sizes(
    const tensor::Graph& normal, const tensor::Graph& lowered,
    const std::map<std::string, std::int64_t>& source) {
  std::unordered_map<std::string_view, const tensor::Shape*> shapes;
  for (const tensor::Value& value : lowered.values) {
    if (value.type.shape && !value.name.empty()) shapes.emplace(value.name, &*value.type.shape);
  }
  std::map<std::string, std::int64_t> sizes;
  for (const tensor::Value& value : normal.values) {
    const auto found = shapes.find(value.name);
    if (found == shapes.end() || !value.type.shape) continue;
    if (found->second->size() != value.type.shape->size()) continue;
    for (const auto [size, earlier] : std::views::zip(*value.type.shape, *found->second)) {
      if (size.kind() != tensor::TermKind::symbol || sizes.contains(size.name())) continue;
      if (const auto number = typical_value(earlier, source)) sizes.emplace(size.name(), *number);
    }
  }
  return sizes;
}

void count_operators(const tensor::Graph& graph, std::map<std::string, std::int64_t>& counts) {
  for (const tensor::Node& node : graph.nodes) {
    ++counts[tensor::qualified_name(node.op.type, node.op.domain)];
    for_each_body(node.op, [&](const tensor::Body& body) { count_operators(*body, counts); });
  }
}

}  // namespace

int opset_of(const tensor::Model& model) {
  return standard_opset(model).value_or(frontend::newest_opset());
}

Figures figures_of(const tensor::Model& model, cost::Context context,
                   const runtime::NamedTensors& inputs, std::span<const std::string> assumptions,
                   const std::map<std::string, std::int64_t>& source,
                   const std::optional<frontend::Dialect>& wanted) {
  context.opset = opset_of(model);
  tensor::Model named = model;
  if (!source.empty()) name_all_values(named.graph);
  Figures figures{.nodes = tensor::count_nodes(model.graph),
                  .bytes = frontend::file_size(model),
                  .graph = normal_form(named, *context.profile, assumptions, wanted)};
  count_operators(model.graph, figures.operators);
  context.sizes.merge(sizes_unlike_their_names(model.graph, inputs));
  if (!source.empty()) context.sizes.merge(inherited_sizes(figures.graph, named.graph, source));
  if (!inputs.empty())
    context.sizes.merge(cost::observe_sizes(figures.graph, model, inputs, context.sizes));
  figures.estimate = cost::estimate(figures.graph, context);
  figures.sizes = std::move(context.sizes);
  return figures;
}

std::vector<cost::OperatorCost> unmodelled_costs(const Figures& figures, const Figures& input) {
  std::set<std::string_view> opaque;
  for (const tensor::Node& node : input.graph.nodes) {
    if (node.op.definition == nullptr) opaque.insert(node.op.type);
  }
  std::map<std::string, cost::OperatorCost> by_name;
  for (const auto& [node, cost] : std::views::zip(figures.graph.nodes, figures.estimate.nodes)) {
    if (node.op.definition != nullptr || !bodies_of(node.op).empty() || cost.time == 0) continue;
    if (!opaque.contains(node.op.type)) continue;
    cost::OperatorCost& entry = by_name[node.op.type];
    entry = {node.op.type, entry.kernels + 1, entry.time + cost.time};
  }
  auto costs = std::views::values(by_name) | std::ranges::to<std::vector>();
  std::ranges::stable_sort(costs, std::greater{}, &cost::OperatorCost::time);
  return costs;
}

}  // namespace onnxsat::optimizer
