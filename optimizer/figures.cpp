#include "optimizer/figures.h"

#include "cost/measuring/observed_sizes.h"
#include "frontend/model_file.h"
#include "frontend/normalize.h"
#include "frontend/schema.h"
#include "runtime/fold.h"
#include "tensor/bodies.h"

namespace onnxsat::optimizer {
namespace {

tensor::Graph normal_form(const tensor::Model& model, const cost::Profile& target) {
  return frontend::normalize(model, {.evaluate = runtime::evaluate_constants,
                                     .missing_kernels = cost::missing_kernels_of(target)});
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
                   const runtime::NamedTensors& inputs) {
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

}  // namespace onnxsat::optimizer
