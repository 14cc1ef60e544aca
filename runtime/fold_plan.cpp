// Which constants are worth storing. Folding frees the bytes of the weights that go into a result,
// so each weight's bytes are handed down as credit, once, to the values that are made from it. What
// a stored value takes beyond its credit is growth. The values that grow least are granted first;
// one that does not fit stays a node, and its operands have to be stored in its place.

#include <algorithm>
#include <queue>

#include "runtime/fold.h"
#include "tensor/operator.h"

namespace onnxsat::runtime {
namespace {

using tensor::Graph;
using tensor::kAbsent;
using tensor::Node;
using tensor::ValueId;

// About what a node takes in the file.
constexpr std::int64_t kFreeBytes = 128;
// A value that is only a step on the way may be this much larger than its operands.
constexpr std::int64_t kScratchBytes = std::int64_t{1} << 28;
// Sums of these cannot overflow.
constexpr std::int64_t kMostBytes = std::int64_t{1} << 40;
// Leaving one value out can bring others to the frontier.
constexpr int kRounds = 8;

class Planner {
 public:
  explicit Planner(const Graph& graph)
      : graph_(graph),
        constant_(constant_values(graph)),
        producers_(producers(graph)),
        readers_(consumers(graph)) {
    for (const tensor::Value& value : graph.values) {
      bytes_.push_back(std::min(static_bytes(value.type).value_or(0), kMostBytes));
    }
  }

  std::vector<bool> plan(std::int64_t spare_bytes) && {
    for (const Node& node : graph_.nodes) {
      if (!can_compute(node)) leave_out(node);
    }
    bool changed = true;
    for (int round = 0; changed; ++round) {
      for (const Node& node : graph_.nodes) {
        if (!has_only_constants(node.inputs) || !has_only_constants(node.outputs)) leave_out(node);
      }
      changed = round < kRounds && grant(spare_bytes);
    }
    return std::move(constant_);
  }

 private:
  [[nodiscard]] bool has_only_constants(std::span<const ValueId> ids) const {
    return std::ranges::all_of(
        ids, [&](ValueId id) { return id == kAbsent || constant_[index_of(id)]; });
  }

  [[nodiscard]] std::int64_t bytes_of(std::span<const ValueId> ids) const {
    std::int64_t total = 0;
    for (const ValueId id : ids) total += id == kAbsent ? 0 : bytes_[index_of(id)];
    return total;
  }

  void leave_out(const Node& node) {
    for (const ValueId output : node.outputs) {
      if (output != kAbsent) constant_[index_of(output)] = false;
    }
  }

  // Normalizing has folded the nodes with bodies that are known to end.
  [[nodiscard]] bool can_compute(const Node& node) const {
    const auto is_body = [](const tensor::Attribute& attribute) {
      return std::holds_alternative<tensor::Body>(attribute.value);
    };
    const auto has_size = [&](ValueId id) {
      return id == kAbsent || static_bytes(graph_[id].type);
    };
    return std::ranges::none_of(node.op.attributes, is_body) &&
           std::ranges::all_of(node.outputs, has_size) &&
           bytes_of(node.outputs) <=
               kScratchBytes + 4 * std::min(bytes_of(node.inputs), kScratchBytes * 16);
  }

  [[nodiscard]] std::vector<bool> frontier() const {
    std::vector<bool> stored(constant_.size());
    const auto store = [&](ValueId id) {
      if (id != kAbsent && constant_[index_of(id)]) stored[index_of(id)] = true;
    };
    for (const tensor::Output& output : graph_.outputs) store(output.value);
    for (const Node& node : graph_.nodes) {
      if (!has_only_constants(node.outputs)) std::ranges::for_each(node.inputs, store);
    }
    return stored;
  }

  // By value: how many of its bytes are made up for by weights that are no longer stored.
  [[nodiscard]] std::vector<std::int64_t> credits(const std::vector<bool>& stored) const {
    std::vector<std::int64_t> credit(constant_.size());
    std::vector<std::int64_t> left(constant_.size());
    for (std::size_t i = 0; i < credit.size(); ++i) {
      if (producers_[i] == tensor::kNoProducer && !stored[i]) left[i] = bytes_[i];
    }
    for (const Node& node : graph_.nodes) {
      for (const ValueId output : node.outputs) {
        if (output == kAbsent || !constant_[index_of(output)]) continue;
        const std::size_t i = index_of(output);
        for (const ValueId input : node.inputs) {
          if (input == kAbsent) continue;
          const std::int64_t taken = std::min(left[index_of(input)], bytes_[i] - credit[i]);
          left[index_of(input)] -= taken;
          credit[i] += taken;
        }
        if (!stored[i]) left[i] = credit[i];
      }
    }
    return credit;
  }

  // Lowering stores equal constants once, and a bias of zeros not at all.
  [[nodiscard]] bool is_never_stored(const Node& node) const {
    if (node.inputs.empty() || node.inputs[0] == kAbsent) return false;
    const auto& data = graph_[node.inputs[0]].data;
    if (!data) return false;
    if (node.op.is("Identity")) return true;
    if (!node.op.is("Expand") || tensor::to_double(data->uniform_value().value_or(1.0)) != 0) {
      return false;
    }
    const auto& readers = readers_[index_of(node.outputs[0])];
    return !readers.empty() && std::ranges::all_of(readers, [&](std::uint32_t position) {
      const Node& reader = graph_.nodes[position];
      return reader.op.definition != nullptr && reader.op.definition->zero_bias &&
             std::ranges::find(reader.inputs, node.outputs[0]) == reader.inputs.end() - 1;
    });
  }

  // Returns whether it left anything out.
  bool grant(std::int64_t spare_bytes) {
    std::vector<bool> stored = frontier();
    const std::vector<std::int64_t> credit = credits(stored);
    using Request = std::pair<std::int64_t, std::size_t>;
    std::priority_queue<Request, std::vector<Request>, std::greater<>> requests;
    const auto request = [&](std::size_t i) {
      if (producers_[i] == tensor::kNoProducer || is_never_stored(graph_.nodes[producers_[i]]))
        return;
      requests.emplace(bytes_[i] - credit[i], i);
    };
    for (std::size_t i = 0; i < stored.size(); ++i) {
      if (stored[i]) request(i);
    }
    bool left_out = false;
    while (!requests.empty()) {
      const auto [growth, i] = requests.top();
      requests.pop();
      if (growth <= std::max({spare_bytes, kFreeBytes, bytes_[i] / 8})) {
        spare_bytes = std::max<std::int64_t>(spare_bytes, 0) - growth;
        continue;
      }
      left_out = true;
      const Node& node = graph_.nodes[producers_[i]];
      leave_out(node);
      for (const ValueId input : node.inputs) {
        if (input == kAbsent || stored[index_of(input)]) continue;
        stored[index_of(input)] = true;
        request(index_of(input));
      }
    }
    return left_out;
  }

  const Graph& graph_;
  // By value.
  std::vector<bool> constant_;
  std::vector<std::uint32_t> producers_;
  std::vector<std::vector<std::uint32_t>> readers_;
  std::vector<std::int64_t> bytes_;
};

}  // namespace

std::vector<bool> plan_folding(const Graph& graph, std::int64_t spare_bytes) {
  return Planner(graph).plan(spare_bytes);
}

}  // namespace onnxsat::runtime
