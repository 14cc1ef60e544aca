// The library has rules in both directions, and rules that repeat work if a matched node has other
// readers. A hand-written pass guards against both, and so does this one: it never undoes one of
// its own replacements, and it checks that the inner nodes of a match have no other use.

#include "optimizer/compare/sweep.h"

#include <algorithm>
#include <array>
#include <deque>
#include <unordered_set>

#include "optimizer/explain/signature.h"

namespace onnxsat::optimizer {
namespace {

using rules::NodeId;
using rules::Replacement;
using rules::TensorEGraph;
using tensor::Alternatives;
using tensor::index_of;

// The nodes of the right side that are computed at run time.
std::vector<const tensor::Node*> run_time_nodes(const TensorEGraph& egraph,
                                                const Replacement& replacement) {
  std::vector<bool> varies(replacement.graph.values.size());
  for (std::size_t i = 0; i < replacement.site.size(); ++i)
    varies[i] = !egraph.fact(first_class(replacement.site[i])).constant;
  std::vector<const tensor::Node*> nodes;
  for (const tensor::Node& node : replacement.graph.nodes) {
    if (std::ranges::none_of(node.inputs, [&](auto input) { return varies[index_of(input)]; }))
      continue;
    varies[index_of(node.outputs[0])] = true;
    nodes.push_back(&node);
  }
  return nodes;
}

bool is_root(const Replacement& replacement, NodeId node) {
  return std::ranges::contains(replacement.results, node,
                               &std::pair<NodeId, tensor::ValueId>::first);
}

// Reading through a node that only moves data repeats no arithmetic.
bool repeats_work(const TensorEGraph& egraph, const Replacement& replacement,
                  const std::unordered_set<rules::ClassId>& outputs) {
  const auto is_matched = [&](NodeId node) {
    return std::ranges::contains(replacement.matched, node);
  };
  return std::ranges::any_of(replacement.matched, [&](NodeId node) {
    if (is_root(replacement, node) || egraph.op(node)->definition->in_class("Movement"))
      return false;
    const rules::ClassId eclass = egraph.engine().class_of(node);
    return outputs.contains(eclass) ||
           !std::ranges::all_of(egraph.engine().parents(eclass), is_matched);
  });
}

}  // namespace

std::vector<NodeId> Sweeper::sweep(TensorEGraph& egraph, rules::Saturator& saturator,
                                   std::size_t rule_count) {
  std::unordered_set<rules::ClassId> outputs;
  for (const tensor::Output& output : egraph.source().outputs)
    outputs.insert(egraph.class_of(output.value));
  std::unordered_set<NodeId> taken;
  std::vector<std::pair<std::size_t, Replacement>> accepted;
  for (std::size_t rule = 0; rule < rule_count; ++rule) {
    for (Replacement& found : saturator.find(rule)) {
      if (std::ranges::any_of(found.matched, [&](NodeId node) { return taken.contains(node); }))
        continue;
      const std::vector<const tensor::Node*> made = run_time_nodes(egraph, found);
      if (!made.empty() && repeats_work(egraph, found, outputs)) continue;
      std::uint64_t out = 0;
      std::uint64_t in = 0;
      bool expressible = true;
      for (const NodeId node : found.matched)
        out += signature(*egraph.op(node), egraph.fact(first_class(node)).type);
      for (const tensor::Node* node : made) {
        in += signature(node->op, found.graph[node->outputs[0]].type);
        expressible = expressible && can_express_(node->op, found.graph.types_of(node->inputs));
      }
      // A replacement that only reorders its nodes cannot be told from its inverse.
      if (!expressible || (in != out && exchanges_.contains({in, out}))) continue;
      exchanges_.emplace(out, in);
      taken.insert_range(found.matched);
      accepted.emplace_back(rule, std::move(found));
    }
  }
  for (const auto& [rule, replacement] : accepted) saturator.apply(rule, replacement);
  egraph.engine().rebuild();
  std::vector<NodeId> replaced;
  for (const rules::Application& application : saturator.applications()) {
    for (const auto& [root, result] : application.results)
      replaced.push_back(egraph.engine().survivor(root));
  }
  return replaced;
}

tensor::Choices choose_new_forms(const rules::Snapshot& snapshot,
                                 std::span<const NodeId> replaced) {
  struct Candidate {
    std::uint32_t value;
    int way;
    bool is_replaced;
    int missing = 0;
  };
  const std::unordered_set<NodeId> old_forms(replaced.begin(), replaced.end());
  const std::vector<Alternatives::Value>& values = snapshot.alternatives().values;
  std::vector<Candidate> candidates;
  std::vector<std::vector<std::size_t>> readers(values.size());
  // Those whose operands are all chosen: the new forms, and the replaced ones.
  std::array<std::deque<std::size_t>, 2> ready;
  for (std::uint32_t value = 0; value < values.size(); ++value) {
    for (int way = 0; way < std::ssize(values[value].ways); ++way) {
      Candidate candidate{value, way, old_forms.contains(snapshot.node(value, way))};
      for (const std::uint32_t operand : values[value].ways[way].operands) {
        if (operand == Alternatives::kNoOperand) continue;
        readers[operand].push_back(candidates.size());
        ++candidate.missing;
      }
      if (candidate.missing == 0) ready[candidate.is_replaced].push_back(candidates.size());
      candidates.push_back(candidate);
    }
  }
  tensor::Choices choices(values.size(), -1);
  while (!ready[0].empty() || !ready[1].empty()) {
    std::deque<std::size_t>& queue = ready[ready[0].empty()];
    const Candidate next = candidates[queue.front()];
    queue.pop_front();
    if (choices[next.value] >= 0) continue;
    choices[next.value] = next.way;
    for (const std::size_t reader : readers[next.value]) {
      Candidate& waiting = candidates[reader];
      if (--waiting.missing == 0) ready[waiting.is_replaced].push_back(reader);
    }
  }
  return choices;
}

}  // namespace onnxsat::optimizer
