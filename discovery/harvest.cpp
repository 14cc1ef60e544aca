#include "discovery/harvest.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "discovery/pattern.h"
#include "tensor/likely_size.h"

namespace onnxsat::discovery {
namespace {

using tensor::Node;
using tensor::ValueId;
using NodeSet = std::vector<std::uint32_t>;

constexpr std::size_t kMostRegionNodes = 10;
// For each root: so many of the smallest sets, and then one of each larger size.
constexpr std::size_t kSetsPerRoot = 24;
constexpr std::size_t kMostNeeded = 3;
constexpr std::size_t kMostBeside = 3;
constexpr std::size_t kMostRegionOperands = 5;
constexpr double kNarrowing = 16;
// That of a rule's default scope.
constexpr std::size_t kHighestRank = 5;

class Harvester {
 public:
  Harvester(const Survey& survey, const cost::Estimate& estimate)
      : survey_(survey),
        graph_(survey.graph),
        estimate_(estimate),
        is_output_(graph_.values.size()),
        value_text_(graph_.values.size()) {
    for (const tensor::Output& output : graph_.outputs) is_output_[index_of(output.value)] = true;
    for (const Node& node : graph_.nodes) {
      usable_.push_back(is_usable(node));
      counts_.push_back(usable_.back() ? std::ranges::fold_left(*survey.sizes(node.outputs[0]), 1.0,
                                                                std::multiplies())
                                       : 0);
      operands_.push_back(usable_.back() ? survey.operands(node) : std::vector<ValueId>());
      node_text_.push_back(usable_.back() ? outline(node.op) + outline(node.outputs[0]) : "");
      for (const ValueId operand : operands_.back())
        value_text_[index_of(operand)] = outline(operand);
    }
  }

  std::vector<Region> run() {
    for (std::uint32_t root = 0; root < graph_.nodes.size(); ++root) {
      if (!usable_[root] || !is_float(graph_[result_of(root)].type.element)) continue;
      for (const NodeSet& nodes : sets_above(root)) add(nodes);
    }
    return std::move(regions_);
  }

 private:
  [[nodiscard]] ValueId result_of(std::uint32_t node) const {
    return graph_.nodes[node].outputs[0];
  }

  // Rules are about one float type, with conditions and indices beside it.
  [[nodiscard]] bool is_usable(const Node& node) const {
    const tensor::Operator* definition = node.op.definition;
    if (definition == nullptr || definition->in_class("Runtime") || node.inputs.empty() ||
        node.inputs.size() > kMostRegionOperands || survey_.constant[index_of(node.outputs[0])] ||
        definition->traits.effect == tensor::Effect::converts) {
      return false;
    }
    const auto fits = [&](ValueId id) {
      const auto sizes = id == tensor::kAbsent ? std::nullopt : survey_.sizes(id);
      return sizes && sizes->size() <= kHighestRank;
    };
    if (!std::ranges::all_of(node.inputs, fits) || !fits(node.outputs[0])) return false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const tensor::Role role = definition->operands[std::min(i, definition->operands.size() - 1)];
      if (role == tensor::Role::data && !is_float(graph_[node.inputs[i]].type.element))
        return false;
    }
    return !is_integer(graph_[node.outputs[0]].type.element);
  }

  static std::string outline(const Op& op) {
    using enum tensor::AttributeKind;
    std::string text = op.type;
    for (const auto& [spec, attribute] :
         std::views::zip(op.definition->attributes, op.attributes)) {
      if (spec.kind == size || spec.kind == sizes || spec.name == "start") continue;
      const auto* word = std::get_if<std::string>(&attribute.value);
      text += word != nullptr ? *word : to_string(terms_of(attribute.value));
    }
    return text;
  }

  [[nodiscard]] std::string outline(ValueId value) const {
    std::string text = survey_.constant[index_of(value)] ? "c" : "v";
    const std::vector<std::int64_t> sizes = survey_.sizes(value).value();
    for (const std::int64_t size : sizes) text += size == 1 ? '1' : 'n';
    if (const auto number = survey_.uniform(value)) text += fmt::format("={}", *number);
    return text;
  }

  // The usable nodes that the set reads, those nearest to the root first.
  [[nodiscard]] NodeSet frontier(const NodeSet& nodes) const {
    NodeSet found;
    for (const std::uint32_t node : std::views::reverse(nodes)) {
      for (const ValueId operand : operands_[node]) {
        const std::uint32_t maker = survey_.producer[index_of(operand)];
        if (maker == tensor::kNoProducer || !usable_[maker]) continue;
        if (!std::ranges::contains(nodes, maker) && !std::ranges::contains(found, maker))
          found.push_back(maker);
      }
    }
    return found;
  }

  static NodeSet with_node(NodeSet nodes, std::uint32_t node) {
    nodes.insert(std::ranges::lower_bound(nodes, node), node);
    return nodes;
  }

  [[nodiscard]] std::vector<NodeSet> sets_above(std::uint32_t root) const {
    std::vector<NodeSet> sets = {{root}};
    const auto offer = [&](NodeSet nodes) {
      if (nodes.size() <= kMostRegionNodes && !std::ranges::contains(sets, nodes))
        sets.push_back(std::move(nodes));
    };
    for (std::size_t i = 0; i < sets.size() && sets.size() < kSetsPerRoot; ++i) {
      for (const std::uint32_t node : frontier(sets[i])) offer(with_node(sets[i], node));
    }
    for (NodeSet grown = {root}; grown.size() < kMostRegionNodes;) {
      const NodeSet next = frontier(grown);
      if (next.empty()) break;
      grown = with_node(grown, std::ranges::max(next));
      offer(grown);
    }
    return sets;
  }

  [[nodiscard]] NodeSet needed_among(const NodeSet& nodes) const {
    NodeSet needed;
    for (const std::uint32_t node : std::views::reverse(nodes) | std::views::drop(1)) {
      const std::size_t value = index_of(result_of(node));
      const auto stays = [&](std::uint32_t reader) {
        return !std::ranges::contains(nodes, reader) || std::ranges::contains(needed, reader);
      };
      if (is_output_[value] || std::ranges::any_of(survey_.readers[value], stays))
        needed.push_back(node);
    }
    return needed;
  }

  // A node that reads a tensor which may vanish is left out, since it makes that one needed.
  [[nodiscard]] NodeSet nodes_beside(const NodeSet& nodes) const {
    std::vector<ValueId> tensors;
    for (const std::uint32_t node : nodes) tensors.append_range(operands_[node]);
    const auto is_at_hand = [&](ValueId id) { return std::ranges::contains(tensors, id); };
    NodeSet beside;
    for (const ValueId tensor : tensors) {
      if (survey_.constant[index_of(tensor)]) continue;
      for (const std::uint32_t reader : survey_.readers[index_of(tensor)]) {
        if (!usable_[reader] || std::ranges::contains(nodes, reader) ||
            std::ranges::contains(beside, reader) || is_at_hand(result_of(reader))) {
          continue;
        }
        if (beside.size() < kMostBeside && std::ranges::all_of(operands_[reader], is_at_hand))
          beside.push_back(reader);
      }
    }
    return beside;
  }

  [[nodiscard]] std::string signature_of(const Region& region) const {
    std::string text;
    std::vector<ValueId> seen;
    for (const NodeSet* list : {&region.nodes, &region.beside}) {
      for (const std::uint32_t node : *list) {
        text += node_text_[node] + (std::ranges::contains(region.needed, node) ? "!(" : "(");
        for (const ValueId operand : operands_[node]) {
          const auto position = std::ranges::find(seen, operand) - seen.begin();
          if (position == std::ssize(seen)) {
            seen.push_back(operand);
            text += value_text_[index_of(operand)];
          }
          text += fmt::format("#{},", position);
        }
        seen.push_back(result_of(node));
      }
    }
    return text;
  }

  void add(const NodeSet& nodes) {
    Region region{.nodes = nodes, .needed = needed_among(nodes)};
    for (const std::uint32_t node : nodes)
      region.cost += std::ranges::contains(region.needed, node) ? 0 : estimate_.nodes[node].time;
    if (region.cost <= 0 || region.needed.size() > kMostNeeded) return;
    region.narrows = std::ranges::any_of(nodes, [&](std::uint32_t node) {
      return counts_[node] >= kNarrowing * counts_[nodes.back()] &&
             !std::ranges::contains(region.needed, node);
    });
    region.beside = nodes_beside(nodes);
    region.needed.append_range(region.beside);
    region.signature = signature_of(region);
    const auto [entry, is_new] = positions_.try_emplace(region.signature, regions_.size());
    if (is_new) regions_.emplace_back();
    Region& known = regions_[entry->second];
    region.total_cost = known.total_cost += region.cost;
    if (region.cost > known.cost) known = std::move(region);
  }

  const Survey& survey_;
  const tensor::Graph& graph_;
  const cost::Estimate& estimate_;
  std::vector<bool> is_output_;
  std::vector<std::string> value_text_;
  // These four are by node.
  std::vector<bool> usable_;
  std::vector<double> counts_;
  std::vector<std::vector<ValueId>> operands_;
  std::vector<std::string> node_text_;
  std::vector<Region> regions_;
  std::map<std::string, std::size_t> positions_;
};

}  // namespace

Survey::Survey(const tensor::Graph& surveyed,
               const std::map<std::string, std::int64_t>& typical_sizes)
    : graph(surveyed),
      constant(constant_values(surveyed)),
      producer(producers(surveyed)),
      readers(consumers(surveyed)),
      sizes_(typical_sizes) {
  for (auto& [name, size] : sizes_) size = size == 1 ? 2 : size;
}

std::optional<std::int64_t> Survey::number(Term term) const {
  return tensor::typical_value(term, sizes_);
}

std::optional<std::vector<std::int64_t>> Survey::sizes(ValueId value) const {
  const auto& shape = graph[value].type.shape;
  if (!shape) return std::nullopt;
  std::vector<std::int64_t> result;
  for (const Term size : *shape) {
    result.push_back(number(size).value_or(0));
    if (result.back() < 1) return std::nullopt;
  }
  return result;
}

std::optional<double> Survey::uniform(ValueId value) const {
  if (!constant[index_of(value)] || !is_float(graph[value].type.element)) return std::nullopt;
  if (const auto& data = graph[value].data) {
    const auto number = data->uniform_value().transform(tensor::to_double);
    return number && std::isfinite(*number) ? number : std::nullopt;
  }
  const Node& maker = graph.nodes[producer[index_of(value)]];
  return maker.op.is("Expand") ? uniform(maker.inputs[0]) : std::nullopt;
}

std::vector<ValueId> Survey::operands(const Node& node) const {
  std::vector<ValueId> result = node.inputs;
  if (node.op.definition->zero_bias && uniform(result.back()) == 0.0) result.pop_back();
  return result;
}

std::vector<Region> harvest(const Survey& survey, const cost::Estimate& estimate) {
  return Harvester(survey, estimate).run();
}

}  // namespace onnxsat::discovery
