#include "optimizer/figures.h"

#include <ranges>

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
                          std::span<const std::string> assumptions) {
  return frontend::normalize(model,
                             {.evaluate = runtime::evaluate_constants,
                              .missing_kernels = cost::missing_kernels_of(target),
                              .assumed = verify::read_assumptions(model.graph, assumptions)});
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

void count_operators(const tensor::Graph& graph, std::map<std::string, std::int64_t>& counts) {
  for (const tensor::Node& node : graph.nodes) {
    ++counts[node.op.domain.empty() ? node.op.type : node.op.domain + "." + node.op.type];
    for_each_body(node.op, [&](const tensor::Body& body) { count_operators(*body, counts); });
  }
}

}  // namespace

int opset_of(const tensor::Model& model) {
  return standard_opset(model).value_or(frontend::newest_opset());
}

Figures figures_of(const tensor::Model& model, cost::Context context,
                   const runtime::NamedTensors& inputs, std::span<const std::string> assumptions) {
  context.opset = opset_of(model);
  Figures figures{.nodes = tensor::count_nodes(model.graph),
                  .bytes = frontend::file_size(model),
                  .graph = normal_form(model, *context.profile, assumptions)};
  count_operators(model.graph, figures.operators);
  context.sizes.merge(sizes_unlike_their_names(model.graph, inputs));
  if (!inputs.empty()) context.sizes.merge(cost::observe_sizes(figures.graph, model, inputs));
  figures.estimate = cost::estimate(figures.graph, context);
  figures.sizes = std::move(context.sizes);
  return figures;
}

}  // namespace onnxsat::optimizer
