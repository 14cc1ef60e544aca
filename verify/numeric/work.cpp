#include "verify/numeric/work.h"

#include <fmt/format.h>

namespace onnxsat::verify {
namespace {

// In multiply-adds.
constexpr double kWorkPerWeightByte = 4;
constexpr double kWorkPerNode = 1e5;
constexpr double kWorkToLoadNode = 3e6;
// Stands for the elementwise nodes that follow a product, and for unknown lengths of sums.
constexpr double kWorkPerElement = 200;

// Nothing if it is no product, and 0 if its weights do not tell.
std::optional<double> terms_summed(const tensor::Graph& graph, const tensor::Node& node) {
  const std::string& type = node.op.type;
  const bool is_convolution = type.contains("Conv");
  const bool is_product = is_convolution || type.contains("MatMul") || type.contains("Gemm");
  if (!is_product || node.inputs.size() < 2 || node.inputs[1] == tensor::kAbsent ||
      node.outputs.empty() || node.outputs[0] == tensor::kAbsent || !node.op.domain.empty())
    return std::nullopt;
  const auto& weights = graph[node.inputs[1]].data;
  if (!weights || weights->count() == 0 || weights->sizes().empty() || type == "ConvTranspose")
    return 0;
  const bool has_results_first =
      is_convolution || (node.op.find("transB") != nullptr && node.op.integer("transB") != 0);
  const std::int64_t results =
      has_results_first ? weights->sizes().front() : weights->sizes().back();
  return static_cast<double>(weights->count()) / static_cast<double>(results);
}

}  // namespace

WorkMeter::WorkMeter(tensor::Model& model) : first_output_(model.graph.outputs.size()) {
  tensor::Graph& graph = model.graph;
  const auto nodes = static_cast<double>(count_nodes(graph));
  for (const tensor::Value& value : graph.values) {
    if (value.data)
      running_ += kWorkPerWeightByte * static_cast<double>(value.data->bytes().size());
  }
  loading_ = running_ + kWorkToLoadNode * nodes;
  running_ += kWorkPerNode * nodes;
  std::vector<tensor::Node> added;
  for (const tensor::Node& node : graph.nodes) {
    const auto terms = terms_summed(graph, node);
    if (!terms) continue;
    const tensor::ValueId shape = graph.add_value({});
    added.push_back({.op = {.type = "Shape"}, .inputs = {node.outputs[0]}, .outputs = {shape}});
    graph.outputs.push_back({fmt::format("onnxsat.shape{}", terms_.size()), shape});
    terms_.push_back(*terms + kWorkPerElement);
  }
  graph.nodes.append_range(added);
}

double WorkMeter::count(std::span<const std::vector<tensor::Tensor>> results) const {
  double total = running_;
  for (std::size_t i = 0; i < terms_.size(); ++i) {
    const tensor::Tensor& shape = results[first_output_ + i][0];
    double work = terms_[i];
    for (std::int64_t axis = 0; axis < shape.count(); ++axis)
      work *= tensor::to_double(shape.at(axis));
    total += work;
  }
  return total;
}

}  // namespace onnxsat::verify
