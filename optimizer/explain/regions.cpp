// Each node of the source and of the result is either in both, or belongs to one chain of rules.
// A chain's saving is the modelled time of the nodes that it takes out, less that of those it puts
// in. A node that stays may fuse or be laid out differently; that goes to a chain beside it.

#include "optimizer/explain/regions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "egraph/explanation.h"
#include "frontend/inner_sizes.h"
#include "optimizer/explain/chain.h"
#include "optimizer/explain/draft.h"
#include "optimizer/explain/signature.h"

namespace onnxsat::optimizer {
namespace {

using rules::NodeId;
using rules::TensorEGraph;
using tensor::Graph;
using tensor::index_of;
using tensor::kAbsent;
using tensor::kNoProducer;
using tensor::ValueId;

constexpr std::size_t kNoChain = SIZE_MAX;
constexpr std::size_t kKindsNamed = 4;

ValueId first_output(const tensor::Node& node) {
  const auto found = std::ranges::find_if(node.outputs, [](ValueId id) { return id != kAbsent; });
  return found == node.outputs.end() ? kAbsent : *found;
}

std::string name_of(const Graph& graph, const tensor::Node& node) {
  const ValueId output = first_output(node);
  return !node.name.empty() || output == kAbsent ? node.name : graph[output].name;
}

// The source or the result, with what is known of each node.
struct Side {
  Side(const Graph& given, const cost::Context& context)
      : graph(given),
        producer(producers(given)),
        readers(consumers(given)),
        constant(constant_values(given)),
        chain(given.nodes.size(), kNoChain) {
    const cost::Estimate estimate = cost::estimate(graph, context);
    for (const cost::NodeCost& node : estimate.nodes) time.push_back(node.time);
    for (const cost::Conversion& conversion : estimate.conversions) {
      const std::size_t value = index_of(conversion.value);
      if (value < producer.size() && producer[value] != kNoProducer)
        time[producer[value]] += conversion.time;
    }
  }

  [[nodiscard]] std::size_t chain_reading(std::size_t node) const {
    for (const ValueId output : graph.nodes[node].outputs) {
      if (output == kAbsent) continue;
      for (const std::uint32_t reader : readers[index_of(output)]) {
        if (chain[reader] != kNoChain) return chain[reader];
      }
    }
    return kNoChain;
  }

  [[nodiscard]] std::size_t chain_beside(std::size_t node) const {
    if (const std::size_t reading = chain_reading(node); reading != kNoChain) return reading;
    for (const ValueId input : graph.nodes[node].inputs) {
      const std::uint32_t source = input == kAbsent ? kNoProducer : producer[index_of(input)];
      if (source != kNoProducer && chain[source] != kNoChain) return chain[source];
    }
    return kNoChain;
  }

  const Graph& graph;
  std::vector<std::uint32_t> producer;
  std::vector<std::vector<std::uint32_t>> readers;
  std::vector<bool> constant;
  std::vector<double> time;
  std::vector<std::size_t> chain;
};

// Appends each node of a chain to that region's drawing, after the tensors that it reads.
void draw(const Side& side, std::vector<Region>& regions, std::vector<Box> Region::* drawing) {
  const Graph& graph = side.graph;
  std::vector<std::unordered_map<ValueId, std::size_t>> drawn(regions.size());
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    const std::size_t chain = side.chain[position];
    if (chain == kNoChain) continue;
    const tensor::Node& node = graph.nodes[position];
    std::vector<Box>& boxes = regions[chain].*drawing;
    Box box{.op = node.op.type,
            .name = name_of(graph, node),
            .detail = node.op.definition != nullptr ? to_string(node.op) : node.op.type,
            .type = to_string(graph[first_output(node)].type),
            .time = side.time[position],
            .signature = signature(graph, node)};
    for (const ValueId input : node.inputs) {
      if (input == kAbsent || side.constant[index_of(input)]) continue;
      const auto [known, is_new] = drawn[chain].try_emplace(input, boxes.size());
      if (is_new)
        boxes.push_back({.name = graph[input].name, .type = to_string(graph[input].type)});
      box.operands.push_back(known->second);
    }
    for (const ValueId output : node.outputs) drawn[chain][output] = boxes.size();
    boxes.push_back(std::move(box));
  }
}

Mention mention(const TensorEGraph& egraph, NodeId node) {
  const TensorEGraph::Origin origin = egraph.origin(node);
  if (origin.node != nullptr) return {origin.node->op.type, name_of(egraph.source(), *origin.node)};
  if (egraph.fact(first_class(node)).constant) return {"a constant"};
  if (origin.value != kAbsent) return {"input", egraph.source()[origin.value].name};
  return {egraph.op(node) != nullptr ? egraph.op(node)->type : "a tensor"};
}

// The nodes of an application's right side that are new to its chain. A rule that the chain does
// not need may have added one first.
std::set<NodeId> brought_in(const TensorEGraph& egraph, const rules::Application& application,
                            const std::unordered_map<NodeId, int>& makers) {
  std::set<NodeId> found;
  std::vector<NodeId> pending;
  for (const auto& [root, result] : application.results) pending.push_back(result);
  while (!pending.empty()) {
    const NodeId node = pending.back();
    pending.pop_back();
    if (egraph.is_original(node) || egraph.fact(first_class(node)).constant ||
        makers.contains(node) || !found.insert(node).second) {
      continue;
    }
    for (const rules::ClassId child : egraph::first_form(egraph.engine(), node).children)
      pending.push_back(founder(child));
  }
  return found;
}

std::vector<RuleStep> steps_of(const Search& search, std::span<const std::size_t> positions) {
  const TensorEGraph& egraph = search.egraph();
  std::unordered_map<NodeId, int> makers;
  const auto cite = [&](NodeId node) {
    Mention cited = mention(egraph, node);
    if (const auto maker = makers.find(node); maker != makers.end()) cited.step = maker->second;
    return cited;
  };
  std::vector<RuleStep> steps;
  for (const std::size_t position : positions) {
    const rules::Application& application = search.saturator().applications()[position];
    RuleStep& step = steps.emplace_back(application.rule, position);
    for (const NodeId node : application.matched) step.matched.push_back(cite(node));
    for (const NodeId node : brought_in(egraph, application, makers)) {
      step.made.push_back(mention(egraph, node));
      makers.emplace(node, static_cast<int>(steps.size()));
    }
    if (!step.made.empty()) continue;
    for (const auto& [root, result] : application.results) step.made.push_back(cite(result));
  }
  return steps;
}

Refusal refusal_of(const TensorEGraph& egraph, const rules::HeldBack& held) {
  const NodeId oldest = egraph.engine().nodes(egraph.engine().class_of(held.root))[0];
  Refusal refusal{held.rule, mention(egraph, egraph.is_original(held.root) ? held.root : oldest),
                  to_string(held.guard)};
  for (const auto& [symbol, size] : held.answer.breaking_sizes)
    refusal.breaking_sizes.emplace_back(symbol.name(), size);
  return refusal;
}

// Gives each node its chain, and returns the nodes that stay: by source position, the result's.
std::map<std::size_t, std::size_t> assign(const TensorEGraph& egraph, const Chains& chains,
                                          std::span<const NodeId> chosen,
                                          std::span<const rules::ClassId> classes, Side& before,
                                          Side& after) {
  const auto chain_of = [&](NodeId node) {
    const auto found = chains.chain_of.find(node);
    return found == chains.chain_of.end() ? kNoChain : found->second;
  };
  const auto position_of = [&](const tensor::Node* node) {
    return static_cast<std::size_t>(node - before.graph.nodes.data());
  };
  std::unordered_map<rules::ClassId, NodeId> by_class;
  for (const NodeId node : chosen) by_class.emplace(egraph.engine().class_of(node), node);
  std::map<std::size_t, std::size_t> staying;
  for (std::size_t position = 0; position < after.graph.nodes.size(); ++position) {
    for (const ValueId output : after.graph.nodes[position].outputs) {
      const auto found =
          output == kAbsent ? by_class.end() : by_class.find(classes[index_of(output)]);
      if (found == by_class.end()) continue;
      const tensor::Node* origin = egraph.origin(found->second).node;
      if (origin != nullptr) staying.emplace(position_of(origin), position);
      if (origin == nullptr) after.chain[position] = chain_of(found->second);
    }
  }
  for (std::uint32_t id = 0; egraph.is_original(NodeId{id}); ++id) {
    const tensor::Node* origin = egraph.origin(NodeId{id}).node;
    if (origin != nullptr && !staying.contains(position_of(origin)))
      before.chain[position_of(origin)] = chain_of(NodeId{id});
  }
  // What only a replaced node read goes with it.
  for (std::size_t position = before.graph.nodes.size(); position-- > 0;) {
    const ValueId output = first_output(before.graph.nodes[position]);
    if (output == kAbsent || before.constant[index_of(output)]) {
      before.chain[position] = kNoChain;
    } else if (before.chain[position] == kNoChain && !staying.contains(position)) {
      before.chain[position] = before.chain_reading(position);
    }
  }
  return staying;
}

void add_savings(const Side& before, const Side& after,
                 const std::map<std::size_t, std::size_t>& staying, std::vector<Region>& regions) {
  for (Region& region : regions) {
    for (const Box& box : region.before) region.saving += box.time;
    for (const Box& box : region.after) region.saving -= box.time;
  }
  for (const auto& [was, is] : staying) {
    std::size_t chain = before.chain_beside(was);
    if (chain == kNoChain) chain = after.chain_beside(is);
    if (chain != kNoChain) regions[chain].saving += before.time[was] - after.time[is];
  }
}

std::string outline_of(const Region& region) {
  std::string outline;
  for (const auto* boxes : {&region.before, &region.after}) {
    for (const Box& box : *boxes) outline += fmt::format("{}{};", box.op, box.operands);
    outline += "|";
  }
  std::vector<std::string_view> rules;
  for (const RuleStep& step : region.steps) rules.push_back(step.rule->name);
  std::ranges::sort(rules);
  return outline + fmt::to_string(fmt::join(rules, ","));
}

}  // namespace

Explanation explain(const Optimization& optimization) {
  const Search& search = optimization.search();
  const TensorEGraph& egraph = search.egraph();
  const auto& applications = search.saturator().applications();
  const std::vector<NodeId> chosen = search.snapshot().nodes(search.selection().choices);
  const Chains chains = trace_chains(egraph, chosen, applications);

  rules::Extracted extracted = search.snapshot().extract(search.selection().choices, applications);
  const std::vector<rules::ClassId> classes = extracted.classes;
  Explanation explanation{.result = with_stand_ins(draft_of(std::move(extracted), egraph))};
  Side before(egraph.source(), optimization.options().context);
  Side after(explanation.result, optimization.options().context);
  const auto staying = assign(egraph, chains, chosen, classes, before, after);

  std::vector<Region>& regions = explanation.regions;
  for (const auto& positions : chains.applications)
    regions.push_back({.steps = steps_of(search, positions)});
  draw(before, regions, &Region::before);
  draw(after, regions, &Region::after);
  add_savings(before, after, staying, regions);

  const double input = optimization.before().estimate.total;
  const double settled = optimization.initializers_frozen() > 0
                             ? optimization.figures(optimization.input()).estimate.total
                             : input;
  explanation.initializers_saving = input - settled;
  explanation.other_saving = settled - optimization.after().estimate.total;
  for (const Region& region : regions) explanation.other_saving -= region.saving;
  // The user can vouch only for the inputs' sizes.
  const tensor::Terms inner = frontend::inner_sizes(egraph.source());
  const tensor::Terms readable = frontend::readable_sizes(egraph.source());
  const auto is_inner = [&](tensor::Term size) {
    return std::ranges::contains(inner, size) && !std::ranges::contains(readable, size);
  };
  for (const rules::HeldBack& held : search.saturator().held_back()) {
    if (std::ranges::none_of(symbols_of(held.guard), is_inner))
      explanation.held_back.push_back(refusal_of(egraph, held));
  }
  return explanation;
}

std::vector<Repeated> group_alike(std::span<const Region> regions) {
  std::map<std::string, std::size_t> by_outline;
  std::vector<Repeated> groups;
  for (const Region& region : regions) {
    const auto [known, is_new] = by_outline.try_emplace(outline_of(region), groups.size());
    if (is_new) groups.emplace_back();
    groups[known->second].regions.push_back(&region);
    groups[known->second].saving += region.saving;
  }
  for (Repeated& group : groups)
    std::ranges::stable_sort(group.regions, std::greater{}, &Region::saving);
  std::ranges::stable_sort(groups, std::greater{}, &Repeated::saving);
  return groups;
}

std::string to_string(std::span<const Mention> mentions) {
  std::vector<std::string> parts;
  for (const Mention& node : mentions) {
    std::string& part = parts.emplace_back(node.op);
    if (!node.name.empty()) part += fmt::format(" '{}'", node.name);
    if (node.step > 0) part += fmt::format(" from step {}", node.step);
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string operators_in(std::span<const Box> boxes) {
  std::vector<std::pair<std::string, int>> counts;
  for (const Box& box : boxes) {
    if (box.op.empty()) continue;
    const auto known = std::ranges::find(counts, box.op, &std::pair<std::string, int>::first);
    ++(known != counts.end() ? *known : counts.emplace_back(box.op, 0)).second;
  }
  int others = 0;
  if (counts.size() > kKindsNamed + 1) {
    std::ranges::stable_sort(counts, std::greater{}, &std::pair<std::string, int>::second);
    for (; counts.size() > kKindsNamed; counts.pop_back()) others += counts.back().second;
  }
  std::vector<std::string> parts;
  for (const auto& [op, count] : counts)
    parts.push_back(count == 1 ? op : fmt::format("{} x{}", op, count));
  if (others > 0) parts.push_back(fmt::format("{} others", others));
  return parts.empty() ? "nothing" : fmt::to_string(fmt::join(parts, ", "));
}

std::string_view verdict_of(const rules::Rule& rule) {
  return rule.tested.empty() ? "proved" : "tested";
}

std::string why_held_back(const Refusal& refusal) {
  std::vector<std::string> sizes;
  for (const auto& [name, size] : refusal.breaking_sizes)
    sizes.push_back(fmt::format("{}={}", name, size));
  return sizes.empty() ? "not proved, though no sizes were found that break it"
                       : fmt::format("false for {}", fmt::join(sizes, ", "));
}

}  // namespace onnxsat::optimizer
