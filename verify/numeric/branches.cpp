#include "verify/numeric/branches.h"

#include <fmt/format.h>

#include "io/wording.h"
#include "verify/numeric/walks.h"

namespace onnxsat::verify {
namespace {

using tensor::ElementType;
using tensor::Graph;
using tensor::kAbsent;
using tensor::Node;
using tensor::Tensor;
using tensor::ValueId;

// Each branch holds a vector as long as their number.
constexpr std::int64_t kMostBranches = 2048;

bool is_if(const Node& node) { return node.op.is_opaque("If"); }

bool is_watched(const Node& node) {
  const bool has_both_controls = node.inputs.size() - node.op.captures >= 2;
  return is_if(node) || (node.op.is_opaque("Loop") && has_both_controls && any_within(node, is_if));
}

// Every watched body gives the branches taken within it as one more output.
class BranchWatcher {
 public:
  explicit BranchWatcher(const Graph& graph) : count_(count_branches(graph)) {}

  std::vector<std::string> watch_all(Graph& graph) && {
    if (count_ == 0 || count_ > kMostBranches) return {};
    const ValueId taken = watch(graph, flags(graph, -1));
    graph.outputs.push_back({"onnxsat.branches", taken, type()});
    return std::move(labels_);
  }

 private:
  static std::int64_t count_branches(const Graph& graph) {
    std::int64_t count = 0;
    for (const Node& node : graph.nodes) {
      if (!is_watched(node)) continue;
      for (const auto& attribute : node.op.attributes) {
        for (const auto& body : bodies_in(attribute))
          count += count_branches(*body) + (is_if(node) ? 1 : 0);
      }
    }
    return count;
  }

  [[nodiscard]] tensor::TensorType type() const {
    return {ElementType::float32, tensor::Shape{count_}};
  }

  ValueId flags(Graph& graph, std::int64_t set) const {
    std::vector<tensor::Scalar> values(count_, 0.0);
    if (set >= 0) values[set] = 1.0;
    return graph.add_constant(Tensor::from_scalars(ElementType::float32, {count_}, values));
  }

  ValueId watch(Graph& graph, ValueId so_far) {
    Node merge{.op = {.type = "Max"}, .inputs = {so_far}, .outputs = {graph.add_value({})}};
    for (Node& node : graph.nodes) {
      if (!is_watched(node)) continue;
      merge.inputs.push_back(graph.add_value({}));
      for (auto& attribute : node.op.attributes) {
        auto* original = std::get_if<tensor::Body>(&attribute.value);
        if (original == nullptr) continue;
        auto body = std::make_shared<Graph>(**original);
        is_if(node) ? watch_branch(label(graph, node, attribute.name), *body)
                    : watch_loop_body(*body);
        *original = std::move(body);
      }
      if (!is_if(node)) node.inputs.insert(node.inputs.begin() + 2, flags(graph, -1));
      node.outputs.insert(node.outputs.begin(), merge.inputs.back());
    }
    return graph.nodes.emplace_back(std::move(merge)).outputs[0];
  }

  static std::string label(const Graph& graph, const Node& node, const std::string& branch) {
    const bool has_result = !node.outputs.empty() && node.outputs[0] != kAbsent;
    const std::string& name =
        node.name.empty() && has_result ? graph[node.outputs[0]].name : node.name;
    return io::printable(fmt::format("{} of '{}'", branch, name));
  }

  void watch_branch(std::string name, Graph& body) {
    const ValueId own = flags(body, std::ssize(labels_));
    labels_.push_back(std::move(name));
    const ValueId taken = watch(body, own);
    body.outputs.insert(body.outputs.begin(), {"", taken, type()});
  }

  // As the first loop-carried value.
  void watch_loop_body(Graph& body) {
    const ValueId carried = body.add_value({.type = type()});
    body.inputs.insert(body.inputs.begin() + 2, carried);
    const ValueId taken = watch(body, carried);
    body.outputs.insert(body.outputs.begin() + 1, {"", taken, type()});
  }

  std::int64_t count_;
  std::vector<std::string> labels_;
};

}  // namespace

std::vector<std::string> watch_branches(tensor::Model& model) {
  return BranchWatcher(model.graph).watch_all(model.graph);
}

}  // namespace onnxsat::verify
