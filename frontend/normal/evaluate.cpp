#include "frontend/normal/evaluate.h"

#include <algorithm>

#include "frontend/normal/bodies.h"
#include "tensor/likely_size.h"

namespace onnxsat::frontend {
namespace {

using tensor::Graph;
using tensor::kAbsent;
using tensor::Node;
using tensor::Tensor;
using tensor::ValueId;

// Larger results of a known shape wait for constant folding, which has a budget.
constexpr std::int64_t kEagerElements = 1024;
// No operand, and no value inside a body, may be larger.
constexpr std::int64_t kLargestElements = 1 << 20;
// Of elements computed in all the iterations of a Loop.
constexpr double kMostWork = 1 << 26;
// A node takes about as long to start as this many elements.
constexpr double kWorkPerNode = 256;

std::optional<double> only_number(const std::optional<Tensor>& data) {
  if (!data || data->count() != 1 || !is_plain(data->element())) return std::nullopt;
  return tensor::to_double(data->at(0));
}

// A bound on the work in a node's bodies, given its first operand. Nothing if there is none.
std::optional<double> work_in_bodies(const tensor::Op& op, const std::optional<Tensor>& first) {
  double work = 0;
  for (const tensor::Body& body : bodies_of(op)) {
    work += kWorkPerNode;
    for (const tensor::Output& output : body->outputs) {
      work += static_cast<double>(static_count((*body)[output.value].type).value_or(0));
    }
    for (const Node& node : body->nodes) {
      const bool has_first = !node.inputs.empty() && node.inputs[0] != kAbsent;
      const auto inner =
          work_in_bodies(node.op, has_first ? (*body)[node.inputs[0]].data : std::nullopt);
      if (!inner) return std::nullopt;
      work += *inner + kWorkPerNode;
      for (const ValueId output : node.outputs) {
        const auto count = output == kAbsent ? 0 : static_count((*body)[output].type);
        if (!count || *count > kLargestElements) return std::nullopt;
        work += static_cast<double>(*count);
      }
    }
  }
  if (op.is_opaque("Scan")) return work * kEagerElements;
  if (!op.is_opaque("Loop")) return work;
  const auto trips = only_number(first);
  if (!trips) return std::nullopt;
  return work * std::max(*trips, 0.0);
}

bool is_worth_running(Draft& draft, const Node& node) {
  const bool has_bodies = !bodies_of(node.op).empty();
  for (const ValueId output : node.outputs) {
    if (output == kAbsent) continue;
    const tensor::Value& value = draft.graph[output];
    if (value.data || !draft.is_constant(output) || !value.type.other.empty()) return false;
    if (!has_bodies && static_count(value.type).value_or(0) > kEagerElements) return false;
    // Only a run can make a likely size certain.
    tensor::TensorType likely = value.type;
    if (likely.shape) std::ranges::transform(*likely.shape, likely.shape->begin(), tensor::likely);
    if (!has_bodies && static_count(likely).value_or(0) > kLargestElements) return false;
  }
  return true;
}

}  // namespace

void evaluate_opaque(Draft& draft, const Node& spelled, const tensor::Op& normal) {
  const Normalization& shared = draft.shared;
  if (!shared.options.evaluate || !is_worth_running(draft, spelled)) return;
  Graph graph;
  Node node{.op = spelled.op};
  std::int64_t elements_read = 0;
  for (const ValueId input : spelled.inputs) {
    const auto data = draft.data(input);
    if (input != kAbsent && (!data || data->count() > kLargestElements)) return;
    node.inputs.push_back(data ? graph.add_constant(*data) : kAbsent);
    elements_read += data ? data->count() : 0;
  }
  const auto first = spelled.inputs.empty() ? std::nullopt : draft.data(spelled.inputs[0]);
  if (work_in_bodies(normal, first).value_or(2 * kMostWork) > kMostWork) return;

  std::vector<ValueId> results;
  for (const ValueId output : spelled.outputs) {
    node.outputs.push_back(kAbsent);
    if (output == kAbsent) continue;
    node.outputs.back() = graph.add_value({.type = {draft.graph[output].type.element}});
    graph.add_output("result" + std::to_string(results.size()), node.outputs.back());
    results.push_back(output);
  }
  graph.nodes.push_back(std::move(node));
  const tensor::Model& model = shared.model;
  const auto computed = shared.options.evaluate(
      {std::move(graph), std::max<std::int64_t>(model.ir_version, 4), model.opsets, model.extras});
  if (!computed || computed->size() != results.size()) return;

  std::int64_t elements_made = 0;
  for (const Tensor& data : *computed) elements_made += data.count();
  for (std::size_t i = 0; i < results.size(); ++i) {
    draft.graph[results[i]].type = (*computed)[i].type();
    if (elements_made <= 4 * kEagerElements + elements_read) {
      draft.graph[results[i]].data = (*computed)[i];
    }
  }
}

}  // namespace onnxsat::frontend
