// A step of a pass loads its graph into an e-graph of its own, which lends it the matcher, applies
// rules, and takes one graph out again. Constants stay expressions throughout.

#include "optimizer/compare/passes.h"

#include <algorithm>
#include <array>

#include "optimizer/compare/sweep.h"
#include "optimizer/explain/signature.h"
#include "runtime/fold.h"

namespace onnxsat::optimizer {
namespace {

using tensor::Graph;
using tensor::index_of;
using tensor::ValueId;

// How many rules in a row a cost-guided pass tries before it decides, and how often it does so.
constexpr std::size_t kLookAhead = 6;
constexpr int kMostDecisions = 8;
// A Transpose sinks by one node in each sweep.
constexpr int kMostSweeps = 48;
constexpr std::size_t kBaseNodes = 1000;
constexpr std::size_t kMostGrowth = 8;
// Choosing among forms takes about as long as loading them this many times.
constexpr std::int64_t kSelectionWork = 8;
constexpr double kSameCost = 1 + 1e-9;
// No rule reads the elements of a larger constant.
constexpr std::int64_t kMostVisibleElements = 1 << 16;
constexpr std::string_view kWeightDomain = "onnxsat.hidden";

// Equal for graphs that differ at most in the order of their nodes and in their constants' values,
// as those do in which a chain was folded in two orders.
std::uint64_t fingerprint(const Draft& draft) {
  const Graph& graph = draft.graph;
  std::vector<std::uint64_t> hashes;
  for (const tensor::Value& value : graph.values) hashes.push_back(hash_of(value.type));
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    if (const auto& uniform = draft.uniform[i])
      hashes[i] = mix(hashes[i], std::hash<double>()(tensor::to_double(*uniform)));
  }
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) hashes[index_of(graph.inputs[i])] = i;
  std::uint64_t total = 0;
  for (const tensor::Node& node : graph.nodes) {
    std::uint64_t hash = node.op.hash();
    for (const ValueId input : node.inputs)
      hash = mix(hash, input == tensor::kAbsent ? 0 : hashes[index_of(input)]);
    for (const ValueId output : node.outputs) {
      hash = mix(hash, 0);
      if (output == tensor::kAbsent || draft.constant[index_of(output)]) continue;
      hashes[index_of(output)] = hash;
      total += hash;
    }
  }
  for (const tensor::Output& output : graph.outputs)
    total = mix(total, hashes[index_of(output.value)]);
  return total;
}

}  // namespace

std::string_view to_string(Policy policy) {
  constexpr std::array<std::string_view, 4> kNames = {"always", "cheaper", "either", "tuned"};
  return kNames[std::to_underlying(policy)];
}

std::string_view describe(Policy policy) {
  constexpr std::array<std::string_view, 4> kMeanings = {
      "every match", "matches that lower the cost", "the better of the two, pass by pass",
      "the best orders, a policy for each pass"};
  return kMeanings[std::to_underlying(policy)];
}

class Passes::Loaded {
 public:
  Loaded(Passes& passes, const Draft& draft, std::span<const rules::Rule* const> rules)
      : egraph(draft.graph, draft.constant), saturator(egraph, rules, passes.options_.oracle) {
    passes.work_ += std::ssize(draft.graph.values);
  }

  rules::TensorEGraph egraph;
  rules::Saturator saturator;
};

Passes::Passes(const Optimization& optimization)
    : optimization_(optimization),
      options_(optimization.options()),
      readable_sizes_(frontend::readable_sizes(optimization.search().egraph().source())),
      byte_budget_(optimization.search().select_options().byte_budget.value_or(INT64_MAX)) {
  Draft input{optimization.search().egraph().source()};
  const std::int64_t spare = std::max<std::int64_t>(byte_budget_ - constant_bytes(input.graph), 0);
  input.constant = runtime::plan_folding(input.graph, spare / 2);
  if (const Search& search = optimization.search(); search.forced_applications() > 0) {
    // Each order starts from a form that may be written.
    input =
        draft_of(search.snapshot().extract(search.snapshot().original_choices()), search.egraph());
  }
  hide_weights(input);
  const Loaded loaded(*this, input, {});
  const rules::Snapshot snapshot(loaded.egraph);
  add(loaded, snapshot, snapshot.original_choices());
  byte_budget_ = std::max(byte_budget_, versions_[0].stored_bytes);
}

// Loading a constant reads all of it, to see whether it is finite. A large one that is becomes an
// opaque node, which is read once.
void Passes::hide_weights(Draft& draft) {
  Graph& graph = draft.graph;
  std::vector<bool> is_input(graph.values.size());
  for (const ValueId input : graph.inputs) is_input[index_of(input)] = true;
  std::vector<tensor::Node> sources;
  for (std::uint32_t id = 0; id < graph.values.size(); ++id) {
    auto& data = graph.values[id].data;
    if (!data || is_input[id] || data->count() <= kMostVisibleElements) continue;
    if (!is_plain(data->element()) || !data->is_finite() || data->uniform_value()) continue;
    const tensor::Op op{.type = "Weight",
                        .attributes = {{"index", tensor::Term(std::ssize(weights_))}},
                        .domain = std::string(kWeightDomain)};
    sources.push_back({.op = op, .outputs = {ValueId{id}}});
    weights_.push_back(std::move(*data));
    data.reset();
    draft.constant[id] = true;
  }
  graph.nodes.insert_range(graph.nodes.begin(), sources);
}

Passes::State Passes::add(const Loaded& loaded, const rules::Snapshot& snapshot,
                          const tensor::Choices& choices) {
  Draft draft = draft_of(snapshot.extract(choices, loaded.saturator.applications()), loaded.egraph);
  const auto [known, is_new] = by_fingerprint_.try_emplace(fingerprint(draft), versions_.size());
  if (!is_new) return known->second;
  const Graph outline = with_stand_ins(draft);
  work_ += 2 * std::ssize(draft.graph.values);
  versions_.push_back(
      {std::move(draft), constant_bytes(outline), cost::estimate(outline, options_.context).total});
  return known->second;
}

bool Passes::is_no_dearer(State a, State b) const {
  return versions_[a].estimate <= versions_[b].estimate * kSameCost;
}

Passes::State Passes::apply_all(State state, std::span<const rules::Rule* const> rules) {
  Sweeper sweeper([&](const tensor::Op& op, std::span<const tensor::TensorType> operands) {
    return frontend::can_express(op, operands, readable_sizes_, options_.dialect);
  });
  const std::size_t most_nodes = kBaseNodes + kMostGrowth * versions_[0].draft.graph.nodes.size();
  std::vector<State> seen = {state};
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    Loaded loaded(*this, versions_[state].draft, rules);
    const auto replaced = sweeper.sweep(loaded.egraph, loaded.saturator, rules.size());
    if (replaced.empty()) break;
    const rules::Snapshot snapshot(loaded.egraph);
    const State next = add(loaded, snapshot, choose_new_forms(snapshot, replaced));
    const Version& version = versions_[next];
    if (version.stored_bytes > byte_budget_ || version.draft.graph.nodes.size() > most_nodes ||
        std::ranges::contains(seen, next)) {
      break;
    }
    seen.push_back(state = next);
  }
  return state;
}

// Deciding on each match alone would price the whole graph once for each. The best set of matches
// is chosen at once instead, which is faster, and no worse.
Passes::State Passes::apply_cheaper(State state, std::span<const rules::Rule* const> rules) {
  for (int decision = 0; decision < kMostDecisions; ++decision) {
    Loaded loaded(*this, versions_[state].draft, rules);
    const egraph::RunReport report = loaded.saturator.run(
        {.max_nodes = kBaseNodes + kMostGrowth * loaded.egraph.engine().node_count(),
         .max_iterations = kLookAhead});
    if (loaded.saturator.applications().empty()) break;
    const rules::Snapshot snapshot(loaded.egraph);
    const tensor::Alternatives& alternatives = snapshot.alternatives();
    const auto allows = [&](std::uint32_t value, std::size_t way) {
      return is_expressible(alternatives, alternatives.values[value].ways[way], readable_sizes_,
                            options_.dialect);
    };
    const cost::Selection selection =
        cost::select(alternatives, options_.context,
                     {.exact = options_.exact, .byte_budget = byte_budget_, .allows = allows});
    work_ += kSelectionWork * static_cast<std::int64_t>(loaded.egraph.engine().node_count());
    const State next = add(loaded, snapshot, selection.choices);
    if (next == state || !is_no_dearer(next, state)) break;
    state = next;
    if (report.stop_reason == egraph::StopReason::kSaturated) break;
  }
  return state;
}

Passes::State Passes::pass(State state, const std::string& group, Policy policy) {
  if (policy == Policy::either) {
    const State bold = pass(state, group, Policy::always);
    const State careful = pass(state, group, Policy::cheaper);
    return bold != state && is_no_dearer(bold, careful) ? bold : careful;
  }
  const auto [known, is_new] = results_.try_emplace({state, group, policy}, state);
  if (!is_new) return known->second;
  std::vector<const rules::Rule*> rules = options_.rules;
  std::erase_if(
      rules, [&](const rules::Rule* rule) { return rule->group != group && rule->name != group; });
  return known->second =
             policy == Policy::always ? apply_all(state, rules) : apply_cheaper(state, rules);
}

Passes::State Passes::run(std::span<const std::string> order, std::span<const Policy> policies,
                          int rounds) {
  State state = 0;
  State best = 0;
  for (int round = 0; round < rounds; ++round) {
    const State start = state;
    for (std::size_t i = 0; i < order.size(); ++i) state = pass(state, order[i], policies[i]);
    if (round == 0 || is_no_dearer(state, best)) best = state;
    if (state == start) break;
  }
  return best;
}

double Passes::cost(State state) {
  Version& version = versions_[state];
  if (version.cost) return *version.cost;
  work_ += kSelectionWork * std::ssize(version.draft.graph.values);
  return version.cost.emplace(written_cost(version.draft, optimization_));
}

Graph Passes::outline(State state) const { return with_stand_ins(versions_[state].draft); }

std::optional<tensor::Model> Passes::model(State state) const {
  const Draft& draft = versions_[state].draft;
  Graph graph = draft.graph;
  const auto is_hidden = [](const tensor::Node& node) { return node.op.domain == kWeightDomain; };
  for (const tensor::Node& node : graph.nodes) {
    if (is_hidden(node)) graph[node.outputs[0]].data = weights_.at(node.op.integer("index"));
  }
  std::erase_if(graph.nodes, is_hidden);
  if (!runtime::fold_constants(graph, draft.constant, optimization_.input()).damaged.empty())
    return std::nullopt;
  return frontend::lower(graph, optimization_.input(), options_.dialect);
}

}  // namespace onnxsat::optimizer
