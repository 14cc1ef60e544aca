#include "verify/proof/machine.h"

#include <algorithm>

#include "io/error.h"
#include "verify/proof/counterexample.h"

namespace onnxsat::verify {
namespace {

using tensor::ElementType;
using tensor::Tensor;

bool is_narrow_float(ElementType element) { return is_float(element) && bits_of(element) <= 32; }

ElementType as_computed(ElementType element) {
  return is_narrow_float(element) ? ElementType::float32 : element;
}

Tensor converted(const Tensor& data, ElementType element) {
  if (data.element() == element) return data;
  std::vector<tensor::Scalar> values(data.count());
  for (std::int64_t i = 0; i < data.count(); ++i) values[i] = data.at(i);
  return Tensor::from_scalars(element, data.sizes(), values);
}

std::optional<runtime::Session> load_kernel(const tensor::Op& op,
                                            const std::vector<tensor::TensorType>& operands) {
  try {
    tensor::Graph graph;
    std::vector<tensor::ValueId> ids;
    for (const tensor::TensorType& type : operands) {
      ids.push_back(
          graph.add_input(std::to_string(ids.size()), {as_computed(type.element), type.shape}));
    }
    graph.add_output("result", graph.add(op.type, ids, op.attributes));
    return runtime::Session(as_model(graph),
                            {.optimization = runtime::Optimization::none, .frugal = true});
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Tensor> run_kernel(runtime::Session& session, const std::vector<Tensor>& operands) {
  runtime::NamedTensors feed;
  for (const Tensor& operand : operands)
    feed.emplace(std::to_string(feed.size()), converted(operand, as_computed(operand.element())));
  try {
    return session.run(feed)[0];
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Machine::Kernel& Machine::kernel_for(const tensor::Graph& graph, const tensor::Node& node) {
  Kernel kernel{node.op, graph.types_of(node.inputs)};
  for (auto [known, end] = kernels_.equal_range(node.op.hash()); known != end; ++known) {
    if (known->second.op == node.op && known->second.operands == kernel.operands)
      return known->second;
  }
  if (node.inputs.empty()) {
    kernel.table = tensor::compute(node.op, {});
  } else if (is_narrow_float(graph[node.outputs[0]].type.element)) {
    kernel.session = load_kernel(node.op, kernel.operands);
  }
  return kernels_.emplace(node.op.hash(), std::move(kernel))->second;
}

std::optional<std::vector<Tensor>> Machine::run(const tensor::Graph& graph,
                                                const std::vector<Tensor>& inputs) {
  std::vector<Tensor> values(graph.values.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) values[index_of(graph.inputs[i])] = inputs[i];
  for (const tensor::Node& node : graph.nodes) {
    std::vector<Tensor> operands;
    for (const tensor::ValueId id : node.inputs) operands.push_back(values[index_of(id)]);
    Kernel& kernel = kernel_for(graph, node);
    auto result = kernel.session ? run_kernel(*kernel.session, operands) : kernel.table;
    if (!result) result = tensor::compute(node.op, operands);
    if (!result) return std::nullopt;
    values[index_of(node.outputs[0])] = converted(*result, graph[node.outputs[0]].type.element);
  }
  return values;
}

}  // namespace onnxsat::verify
