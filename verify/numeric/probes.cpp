#include "verify/numeric/probes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_map>

#include "io/error.h"
#include "io/wording.h"
#include "tensor/bodies.h"
#include "verify/numeric/difference.h"

namespace onnxsat::verify {
namespace {

using tensor::ElementType;
using tensor::Graph;
using tensor::kAbsent;
using tensor::Model;
using tensor::Node;
using tensor::Tensor;
using tensor::ValueId;

// Each branch holds a vector as long as their number.
constexpr std::int64_t kMostBranches = 2048;
constexpr std::size_t kProbesPerRound = 48;
constexpr double kLoopSeconds = 20;

// Whether the test holds for a node within this one's bodies.
template <typename Test>
bool any_within(const Node& node, const Test& test) {
  for (const auto& attribute : node.op.attributes) {
    for (const auto& body : bodies_in(attribute)) {
      for (const Node& inner : body->nodes) {
        if (test(inner) || any_within(inner, test)) return true;
      }
    }
  }
  return false;
}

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

// Neighbouring floats of one sign have neighbouring bit patterns. A number whose low bits are all 0
// is round or infinite; one whose exponent is near the top could become infinite.
template <typename Bits>
void shake(std::string& bytes, int low_bits, int exponent_bits, int steps, Random& random) {
  constexpr int kWidth = 8 * sizeof(Bits);
  for (std::size_t i = 0; i < bytes.size(); i += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, &bytes[i], sizeof bits);
    const std::uint64_t top = (1ULL << exponent_bits) - 1;
    const std::uint64_t exponent = (std::uint64_t{bits} >> (kWidth - 1 - exponent_bits)) & top;
    if ((bits & ((1ULL << low_bits) - 1)) == 0 || exponent == 0 || exponent >= top - 1) continue;
    const std::uint64_t draw = random.next();
    const std::uint64_t distance = 1 + (((draw >> 32) * steps) >> 32);
    bits = static_cast<Bits>((draw & 1) != 0 ? bits + distance : bits - distance);
    std::memcpy(&bytes[i], &bits, sizeof bits);
  }
}

bool is_random(const Node& node) {
  const std::string& type = node.op.type;
  return !node.op.deterministic && node.op.domain.empty() &&
         (type.starts_with("Random") || type == "Multinomial" || type == "Bernoulli" ||
          type == "Dropout");
}

// A computed tensor that both models name alike.
struct Probe {
  const Node* producer;
  ValueId before;
  ValueId after;
};

std::vector<Probe> shared_ancestors(const Graph& before, const Graph& after, std::size_t output) {
  std::unordered_map<std::string_view, ValueId> named;
  for (const Node& node : after.nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kAbsent && !after[id].name.empty()) named.emplace(after[id].name, id);
    }
  }
  std::vector<bool> needed(before.values.size());
  needed[index_of(before.outputs[output].value)] = true;
  std::vector<Probe> probes;
  for (auto node = before.nodes.rbegin(); node != before.nodes.rend(); ++node) {
    for (const ValueId id : node->outputs) {
      if (id == kAbsent || !needed[index_of(id)]) continue;
      const auto found = named.find(before[id].name);
      if (found != named.end() && id != before.outputs[output].value)
        probes.push_back({&*node, id, found->second});
      for (const ValueId operand : node->inputs) {
        if (operand != kAbsent) needed[index_of(operand)] = true;
      }
    }
  }
  std::ranges::reverse(probes);
  return probes;
}

std::vector<std::vector<Tensor>> read_probes(Model model, std::span<const Probe> probes,
                                             ValueId Probe::* side,
                                             const runtime::NamedTensors& inputs) {
  model.graph.outputs.clear();
  for (const Probe& probe : probes) {
    model.graph[probe.*side].type = {};
    model.graph.outputs.push_back(
        {fmt::format("onnxsat.probe{}", model.graph.outputs.size()), probe.*side});
  }
  remove_dead_nodes(model.graph);
  return runtime::Session(model, plain_session(model.graph)).run_flattened(inputs);
}

}  // namespace

std::vector<std::string> watch_branches(Model& model) {
  return BranchWatcher(model.graph).watch_all(model.graph);
}

Tensor with_noise(const Tensor& data, int steps, Random& random) {
  if (!is_float(data.element())) return data;
  std::string bytes(data.bytes());
  switch (data.element()) {
    case ElementType::float64:
      shake<std::uint64_t>(bytes, 40, 11, steps, random);
      break;
    case ElementType::float32:
      shake<std::uint32_t>(bytes, 12, 8, steps, random);
      break;
    case ElementType::float16:
      shake<std::uint16_t>(bytes, 3, 5, 1, random);
      break;
    default:
      shake<std::uint16_t>(bytes, 2, 8, 1, random);
  }
  return Tensor::from_bytes(data.element(), data.sizes(), std::move(bytes));
}

Model with_noise(Model model, int steps, Random& random) {
  Graph& graph = model.graph;
  // A single number or a Resize's scales may decide a shape.
  std::vector<bool> is_weight(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.op.is_opaque("Resize") || node.op.is_opaque("Upsample")) continue;
    for (const ValueId id : node.inputs) {
      const auto* data = id != kAbsent && graph[id].data ? &*graph[id].data : nullptr;
      if (data != nullptr && (data->count() > 1 || node.op.is_opaque("DequantizeLinear"))) {
        is_weight[index_of(id)] = true;
      }
    }
  }
  for (std::size_t i = 0; i < is_weight.size(); ++i) {
    auto& data = graph.values[i].data;
    if (is_weight[i] && data) data = with_noise(*data, steps, random);
  }
  return model;
}

std::vector<bool> random_outputs(const Graph& graph) {
  std::vector<bool> random(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool reads_random = std::ranges::any_of(
        node.inputs, [&](ValueId id) { return id != kAbsent && random[index_of(id)]; });
    if (!reads_random && !is_random(node) && !any_within(node, is_random)) continue;
    for (const ValueId id : node.outputs) {
      if (id != kAbsent) random[index_of(id)] = true;
    }
  }
  std::vector<bool> outputs;
  outputs.reserve(graph.outputs.size());
  for (const auto& output : graph.outputs) outputs.push_back(random[index_of(output.value)]);
  return outputs;
}

// Reading every tensor at once could take all memory. So each round reads a few, evenly spaced, and
// the next looks between the last that agreed and the first that did not.
std::optional<std::string> first_difference(const Model& before, const Model& after,
                                            std::size_t output, const runtime::NamedTensors& inputs,
                                            double share) {
  const std::vector<Probe> all = shared_ancestors(before.graph, after.graph, output);
  std::optional<std::string> first;
  for (std::span<const Probe> suspects = all; !suspects.empty();) {
    const std::size_t stride = (suspects.size() + kProbesPerRound - 1) / kProbesPerRound;
    std::vector<Probe> probes;
    for (std::size_t i = stride - 1; i < suspects.size(); i += stride)
      probes.push_back(suspects[i]);
    std::size_t agreeing = 0;
    try {
      const auto expected = read_probes(before, probes, &Probe::before, inputs);
      const auto actual = read_probes(after, probes, &Probe::after, inputs);
      for (; agreeing < probes.size(); ++agreeing) {
        const Difference found = difference(expected[agreeing], actual[agreeing], false);
        if (found.mismatch.empty() && found.largest_above_floor <= share * found.scale) continue;
        first = io::printable(fmt::format(
            "'{}' (from {}), which {}", before.graph[probes[agreeing].before].name,
            probes[agreeing].producer->op.type,
            found.mismatch.empty() ? fmt::format("differs by {:.3g}", found.largest_above_floor)
                                   : found.mismatch));
        break;
      }
    } catch (const Error&) {
      break;
    }
    suspects = suspects.subspan(agreeing * stride);
    suspects = suspects.first(std::min(suspects.size(), stride - 1));
  }
  return first;
}

runtime::SessionOptions plain_session(const Graph& graph) {
  const auto is_loop = [](const Node& node) { return node.op.is_opaque("Loop"); };
  const bool may_not_end = std::ranges::any_of(
      graph.nodes, [&](const Node& node) { return is_loop(node) || any_within(node, is_loop); });
  return {.optimization = runtime::Optimization::none,
          .frugal = true,
          .timeout_seconds = may_not_end ? kLoopSeconds : 0};
}

}  // namespace onnxsat::verify
