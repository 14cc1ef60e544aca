#include "frontend/normal/weights.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string_view>
#include <unordered_set>

namespace onnxsat::frontend {
namespace {

using tensor::Graph;
using tensor::kAbsent;
using tensor::Node;
using tensor::ValueId;

// Of several uses of a value, the first in this order counts.
enum class WeightUse : std::uint8_t {
  data,
  // A state could stand here too, such as a cache of keys or a running sum.
  table,
  bias,
  parameter,
  unread,
};

// By operator: the positions of its parameters, as digits.
bool is_parameter(const Node& node, std::size_t position) {
  static const std::map<std::string_view, std::string_view> kParameters = {
      {"BatchNormalization", "1234"},
      {"Conv", "12"},
      {"ConvInteger", "123"},
      {"ConvTranspose", "12"},
      {"DequantizeLinear", "012"},
      {"GRU", "123"},
      {"GroupNormalization", "12"},
      {"InstanceNormalization", "12"},
      {"LSTM", "1237"},
      {"LayerNormalization", "12"},
      {"MatMulInteger", "123"},
      {"PRelu", "1"},
      {"QLinearConv", "12345678"},
      {"QLinearMatMul", "1234567"},
      {"QuantizeLinear", "12"},
      {"RMSNormalization", "1"},
      {"RNN", "123"},
      {"Reshape", "1"},
      {"Squeeze", "1"},
      {"Unsqueeze", "1"}};
  const auto found = kParameters.find(node.op.type);
  return found != kParameters.end() && position < 10 &&
         found->second.contains(static_cast<char>('0' + position));
}

// Its result holds what its first operand does.
bool only_rearranges(const Node& node) {
  constexpr std::array kTypes = {"Cast",    "Flatten",   "Identity", "Reshape",
                                 "Squeeze", "Transpose", "Unsqueeze"};
  return node.op.domain.empty() && node.outputs.size() == 1 && node.outputs[0] != kAbsent &&
         std::ranges::contains(kTypes, node.op.type);
}

class WeightFinder {
 public:
  explicit WeightFinder(const Graph& graph)
      : graph_(graph), stored_(graph.values.size()), uses_(stored_.size(), WeightUse::unread) {
    for (std::size_t i = 0; i < stored_.size(); ++i) stored_[i] = graph.values[i].data.has_value();
    for (const Node& node : graph.nodes) {
      if (only_rearranges(node) && !node.inputs.empty())
        stored_[index_of(node.outputs[0])] = is_stored(node.inputs[0]);
      if (ends_layer(node) && !node.outputs.empty()) layer_results_.insert(node.outputs[0]);
    }
    for (const tensor::Output& output : graph.outputs)
      uses_[index_of(output.value)] = WeightUse::data;
    for (const Node& node : std::views::reverse(graph.nodes)) {
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] == kAbsent) continue;
        WeightUse& use = uses_[index_of(node.inputs[i])];
        use = std::min(use, use_of(node, i));
      }
    }
  }

  [[nodiscard]] bool is_weight(ValueId id) const {
    const tensor::Value& value = graph_[id];
    if (!value.data || !static_bytes(value.type)) return false;
    const WeightUse use = uses_[index_of(id)];
    if (use != WeightUse::table && use != WeightUse::bias) return use == WeightUse::parameter;
    // A state starts out blank, and has an axis for the batch.
    if (!is_plain(value.data->element()) || value.data->uniform_value()) return false;
    const auto& sizes = value.data->sizes();
    if (use == WeightUse::table) return sizes.size() <= 2;
    return sizes.size() != 2 && std::ranges::contains(sizes, value.data->count());
  }

 private:
  [[nodiscard]] bool is_stored(ValueId id) const { return id != kAbsent && stored_[index_of(id)]; }

  // Whether a scale or a bias usually follows. A normalization that is spelled out ends in a Div.
  [[nodiscard]] bool ends_layer(const Node& node) const {
    const std::string& type = node.op.type;
    if (type != "Mul") {
      return type == "Div" || type == "Gemm" || type == "MatMul" || type.starts_with("Conv") ||
             type.ends_with("Normalization");
    }
    return std::ranges::any_of(node.inputs,
                               [&](ValueId id) { return layer_results_.contains(id); });
  }

  [[nodiscard]] WeightUse use_of(const Node& node, std::size_t position) const {
    const std::string& type = node.op.type;
    if (!node.op.domain.empty()) return WeightUse::data;
    if (is_parameter(node, position)) return WeightUse::parameter;
    if (position == 0 && only_rearranges(node)) return uses_[index_of(node.outputs[0])];
    if (type == "Gather") return position == 0 ? WeightUse::table : WeightUse::data;
    if (type == "Gemm" && position == 2) {
      const auto& data = graph_[node.inputs[2]].data;
      return data && data->sizes().size() <= 1 ? WeightUse::parameter : WeightUse::bias;
    }
    if (node.inputs.size() < 2 || position > 1) return WeightUse::data;
    const bool meets_data = !is_stored(node.inputs[1 - position]);
    if (type == "MatMul" || type == "Gemm")
      return position == 1 || meets_data ? WeightUse::table : WeightUse::data;
    const bool is_affine = type == "Add" || type == "Sub" || type == "Mul" || type == "Div";
    const bool follows_layer = layer_results_.contains(node.inputs[1 - position]);
    return is_affine && follows_layer ? WeightUse::bias : WeightUse::data;
  }

  const Graph& graph_;
  std::vector<bool> stored_;
  std::vector<WeightUse> uses_;
  std::unordered_set<ValueId> layer_results_;
};

}  // namespace

std::vector<bool> used_as_weights(const Graph& graph) {
  const WeightFinder finder(graph);
  std::vector<bool> weights(graph.values.size());
  for (const ValueId input : graph.inputs) weights[index_of(input)] = finder.is_weight(input);
  return weights;
}

}  // namespace onnxsat::frontend
