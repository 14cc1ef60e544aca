// A node is found by congruence if the first graph has a form with its operator over its operands'
// counterparts. Otherwise the runs and the names suggest a value that it may equal, and the prover
// gets the nodes between. If that fails further on too, the suggestion is assumed, so that the rest
// of the graph is still decided.

#include "verify/model/matcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "io/wording.h"
#include "tensor/bodies.h"
#include "verify/model/body_pairs.h"
#include "verify/model/changed_regions.h"
#include "verify/model/conclusion.h"
#include "verify/model/cut.h"
#include "verify/model/cut_proof.h"
#include "verify/proof/used_assumptions.h"

namespace onnxsat::verify {
namespace {

using rules::TensorEGraph;
using tensor::Graph;
using tensor::kAbsent;
using tensor::Node;
using tensor::ValueId;
using Ground = Counterpart::Ground;

constexpr std::size_t kMostTwins = 3;
// With so many suggestions left unproved behind a value, the first of them is assumed.
constexpr int kMostSuggestionsInCut = 3;

class Matcher {
 public:
  Matcher(const Graph& before, Graph after, Inquiry& inquiry,
          const std::optional<Enclosure>& enclosure)
      : before_(before),
        inquiry_(inquiry),
        surroundings_(enclosure.transform([](const Enclosure& own) { return own.surroundings; })),
        forms_(before, after, surroundings_, inquiry),
        known_(forms_, std::move(after), inquiry),
        after_(known_.graph) {
    if (enclosure) known_.adopt_sizes(enclosure->sizes);
    for (std::size_t i = 0; i < after_.inputs.size(); ++i)
      known_.settle(after_.inputs[i], egraph().class_of(before_.inputs[i]), Ground::given);
    for (std::size_t i = 0; enclosure && i < after_.captures.size(); ++i) {
      known_.settle(after_.captures[i], egraph().class_of(before_.captures[enclosure->captures[i]]),
                    Ground::given);
    }
    for (const Node& node : before_.nodes) {
      for (const ValueId id : node.outputs) {
        if (id != kAbsent && forms_.weight(egraph().class_of(id)) == nullptr)
          own_values_.push_back(id);
      }
    }
  }

  GraphProof run() {
    try {
      std::size_t from = 0;
      while (const auto again = pass(from)) from = *again;
    } catch (const TooHard& limit) {
      const auto stuck = std::ranges::find_if(after_.nodes, [&](const Node& node) {
        return std::ranges::any_of(node.outputs, [&](ValueId id) {
          return known_.is_open(id) || (id != kAbsent && known_[id].ground == Ground::assumed);
        });
      });
      if (stuck == after_.nodes.end()) throw;
      throw TooHard(fmt::format("{} is not proved: {}", name_of(after_, *stuck), limit.what()));
    }
    for (const Agreement& agreement : known_.folded | std::views::values) {
      FoldedConstants& total = inquiry_.constants;
      ++total.count;
      total.rounded += agreement.largest_difference > 0 ? 1 : 0;
      total.largest_difference = std::max(total.largest_difference, agreement.largest_difference);
    }
    GraphProof result = changed_regions(known_);
    for (GraphProof& inner : bodies_ | std::views::values | std::views::join) {
      result.regions.append_range(std::move(inner.regions));
      result.nodes += inner.nodes;
      result.unchanged_nodes += inner.unchanged_nodes;
    }
    result.obstacle = first_obstacle(known_);
    return result;
  }

 private:
  // A value of the first graph that one of the second seems to be, and why that is not proved.
  struct Suggestion {
    ClassId eclass;
    Obstacle obstacle;
    bool changes_values = false;
    // Nothing later can make up for the difference.
    bool is_beyond_doubt = false;
  };

  [[nodiscard]] const TensorEGraph& egraph() const { return forms_.egraph(); }

  // Returns where to start again, if it has assumed something.
  std::optional<std::size_t> pass(std::size_t from) {
    for (std::size_t position = from; position < after_.nodes.size(); ++position) {
      const Node& node = after_.nodes[position];
      const auto open =
          std::ranges::find_if(node.outputs, [&](ValueId id) { return known_.is_open(id); });
      if (open == node.outputs.end()) continue;
      Deadline::check();
      inquiry_.tell(fmt::format("matching: node {} of {}", position + 1, after_.nodes.size()));
      if (find_form(node)) continue;
      if (suggestions_.contains(*open) && suggestions_.at(*open).is_beyond_doubt)
        return assume(*open);
      if (prove_twins(node)) continue;
      const Cut cut(known_, *open);
      const std::vector<ValueId> unproved = suggested_in(cut);
      if (!unproved.empty() &&
          (!cut.suits_prover() || std::ssize(unproved) >= kMostSuggestionsInCut))
        return assume(unproved[0]);
    }
    for (const auto& [first, second] : std::views::zip(before_.outputs, after_.outputs)) {
      const ClassId wanted = egraph().class_of(first.value);
      if (known_.agrees(second.value, wanted, wanted)) continue;
      const auto obstacle = prove_by_cuts(known_, second.value, wanted);
      if (!obstacle) continue;
      const std::vector<ValueId> unproved = suggested_in(Cut(known_, second.value));
      if (!unproved.empty() && unproved[0] != second.value) return assume(unproved[0]);
      // Whatever else it was thought to be, it has to be this.
      Counterpart& output = known_[second.value];
      output.obstacle =
          suggestions_.contains(second.value) ? suggestions_.at(second.value).obstacle : *obstacle;
      output.ground = Ground::assumed;
      output.classes.insert(output.classes.begin(), wanted);
    }
    return std::nullopt;
  }

  [[nodiscard]] std::vector<ValueId> suggested_in(const Cut& cut) const {
    std::vector<ValueId> found;
    for (const std::uint32_t position : cut.nodes()) {
      for (const ValueId id : after_.nodes[position].outputs) {
        if (known_.is_open(id) && suggestions_.contains(id)) found.push_back(id);
      }
    }
    return found;
  }

  std::size_t assume(ValueId value) {
    const Suggestion suggestion = suggestions_.at(value);
    known_.settle(value, suggestion.eclass, Ground::assumed);
    known_[value].obstacle = suggestion.obstacle;
    runs_have_parted_ |= suggestion.changes_values;
    const std::size_t position = known_.producers[index_of(value)];
    std::erase_if(suggestions_, [&](const auto& entry) {
      return known_.producers[index_of(entry.first)] > position;
    });
    return position + 1;
  }

  // Congruence

  [[nodiscard]] std::vector<NodeId> forms_to_try(const Node& node) const {
    const auto known = std::ranges::find_if(
        node.inputs, [&](ValueId id) { return id != kAbsent && known_[id].is_known(); });
    const egraph::Op code = node.op.definition != nullptr
                                ? TensorEGraph::code_of(*node.op.definition)
                                : TensorEGraph::kOpaque;
    std::vector<NodeId> found;
    if (known == node.inputs.end()) found = forms_.engine().nodes_with(code);
    for (const ClassId eclass :
         known != node.inputs.end() ? known_[*known].classes : std::vector<ClassId>())
      found.append_range(forms_.engine().parents(eclass));
    std::erase_if(found, [&](NodeId form) {
      return forms_.engine().node(form).op != code || !forms_.is_usable(form);
    });
    std::ranges::sort(found);
    found.erase(std::ranges::unique(found).begin(), found.end());
    return found;
  }

  // A form with a node's operator, and its operands in the node's order, without captures.
  struct Candidate {
    NodeId form;
    ClassId result;
    std::vector<ClassId> operands;
  };

  std::vector<Candidate> candidates_for(const Node& node) {
    std::vector<Candidate> candidates;
    for (const NodeId form : forms_to_try(node)) {
      const tensor::Op& op = *egraph().op(form);
      Candidate candidate{form, forms_.engine().class_of(form), egraph().operands(form)};
      candidate.operands.resize(candidate.operands.size() - op.captures);
      if (candidate.operands.size() + node.op.captures != node.inputs.size() ||
          !known_.same_operator(node.op, op))
        continue;
      candidates.push_back(candidate);
      if (op.definition == nullptr || !op.definition->commutative || candidate.operands.size() != 2)
        continue;
      std::ranges::reverse(candidate.operands);
      candidates.push_back(std::move(candidate));
    }
    return candidates;
  }

  // Comparing the constants is dear, so they are asked about apart.
  bool operands_agree(const Node& node, const Candidate& candidate, bool constants) {
    return std::ranges::all_of(
        std::views::zip(node.inputs, candidate.operands), [&](const auto& pair) {
          const auto [input, operand] = pair;
          const bool is_constant = input != kAbsent && known_[input].weight != nullptr;
          return is_constant != constants || known_.agrees(input, operand, candidate.result);
        });
  }

  // Indices and sizes are often spelled out anew, and an opaque node cannot be part of a cut.
  bool proves_operands(const Node& node, const Candidate& candidate) {
    return std::ranges::all_of(
        std::views::zip(node.inputs, candidate.operands), [&](const auto& pair) {
          const auto [input, operand] = pair;
          if (known_.agrees(input, operand, candidate.result)) return true;
          if (input == kAbsent || known_[input].weight != nullptr) return false;
          const bool is_worth = node.op.definition == nullptr ||
                                !is_float(after_[input].type.element) || !reads_data(input);
          return is_worth && known_.may_equal(input, operand) &&
                 !prove_by_cuts(known_, input, operand);
        });
  }

  // Whether the nodes since the last counterparts read more than sizes and constants.
  [[nodiscard]] bool reads_data(ValueId value) const {
    const Cut cut(known_, value);
    return !cut.suits_prover() || std::ranges::any_of(cut.leaves(), [&](ValueId id) {
      return known_[id].is_known() && is_float(after_[id].type.element) &&
             !forms_.fact(known_[id].classes[0]).contents.constant;
    });
  }

  bool find_form(const Node& node) {
    std::vector<Candidate> near;
    bool found = false;
    for (Candidate& candidate : candidates_for(node)) {
      if (operands_agree(node, candidate, false) && operands_agree(node, candidate, true)) {
        found |= adopt(node, candidate.form);
      } else {
        near.push_back(std::move(candidate));
      }
    }
    return found || std::ranges::any_of(near, [&](const Candidate& candidate) {
             if (proves_operands(node, candidate)) return adopt(node, candidate.form);
             if (operands_agree(node, candidate, false)) suggest_but_for_constants(node, candidate);
             return false;
           });
  }

  // A form that differs only in a few numbers is what the node was meant to be.
  void suggest_but_for_constants(const Node& node, const Candidate& candidate) {
    std::string reason;
    bool is_weight = false;
    for (const auto [input, operand] : std::views::zip(node.inputs, candidate.operands)) {
      if (known_.agrees(input, operand, candidate.result)) continue;
      const auto& agreement = known_.agreement_of(input, operand);
      const auto count =
          product(after_[input].type.shape.value_or(Terms{})).as_integer().value_or(0);
      if (!agreement || (count > 1 && 2 * agreement->mismatches > count)) return;
      is_weight |= count > 1 && !agreement->holds();
      const std::string name = io::printable(after_[input].name);
      reason = agreement->holds()
                   ? fmt::format(
                         "its constant '{}' is rounded, and a step or a comparison could show that",
                         name)
                   : fmt::format("in its constant '{}', {}", name, agreement->example);
      if (agreement->mismatches > 1)
        reason += fmt::format(", and {} more differ", agreement->mismatches - 1);
    }
    if (node.outputs.size() == 1 && !reason.empty())
      suggestions_.try_emplace(node.outputs[0], candidate.result, Obstacle{.reason = reason}, true,
                               is_weight);
  }

  // The e-class of each of a form's results. Nothing if it lacks one that the node has.
  [[nodiscard]] std::optional<std::vector<ClassId>> results_of(NodeId form,
                                                               const Node& node) const {
    const ClassId whole = forms_.engine().class_of(form);
    const std::size_t count = forms_.fact(whole).parts.size();
    if (count == 0)
      return node.outputs.size() == 1 ? std::optional(std::vector{whole}) : std::nullopt;
    if (count != node.outputs.size()) return std::nullopt;
    std::vector<ClassId> results;
    for (std::size_t i = 0; i < count; ++i) {
      const auto part = forms_.engine().lookup(TensorEGraph::kProjection, i, std::span(&whole, 1));
      if (!part && node.outputs[i] != kAbsent) return std::nullopt;
      results.push_back(part ? forms_.engine().class_of(*part) : whole);
    }
    return results;
  }

  bool adopt(const Node& node, NodeId form) {
    const auto results = results_of(form, node);
    if (!results) return false;
    // Two draws are not one, so each of the first model's stands for at most one of the second's.
    if (!node.op.deterministic &&
        (!known_.is_open(first_result(node)) || paired_draws_.contains(form)))
      return false;
    std::string obstacle;
    if (!bodies_of(node.op).empty()) {
      if (!analysis_) analysis_.emplace(before_, surroundings_);
      BodyProofs bodies = prove_bodies(known_, *analysis_, node, form);
      obstacle = std::move(bodies.obstacle);
      if (known_.is_open(first_result(node))) bodies_[&node] = std::move(bodies.proofs);
    } else if (node.op.definition == nullptr) {
      inquiry_.assume(assumption_on_opaque(node.op));
    }
    if (!node.op.deterministic && obstacle.empty()) paired_draws_.insert(form);
    for (const auto [output, result] : std::views::zip(node.outputs, *results)) {
      if (output == kAbsent) continue;
      if (!obstacle.empty()) {
        suggestions_.try_emplace(output, result, Obstacle{.reason = obstacle});
        continue;
      }
      if (!known_[output].is_known()) known_[output].form = form;
      known_.settle(output, result, Ground::form);
    }
    return obstacle.empty();
  }

  // Twins: values of the first graph with the same name, or the same numbers in the runs

  // Nothing if one was not seen.
  [[nodiscard]] std::optional<bool> runs_agree(ValueId own, ValueId value) const {
    const auto first = inquiry_.first_run.find(before_[own].name);
    const auto second = inquiry_.second_run.find(after_[value].name);
    if (surroundings_ || first == inquiry_.first_run.end() || second == inquiry_.second_run.end())
      return std::nullopt;
    return first->second.matches(second->second);
  }

  bool prove_twins(const Node& node) {
    bool proved = true;
    for (const ValueId value : node.outputs) proved &= !known_.is_open(value) || prove_twin(value);
    return proved;
  }

  bool prove_twin(ValueId value) {
    std::vector<ValueId> twins;
    std::optional<ValueId> namesake;
    for (const ValueId own : own_values_) {
      const auto agree = runs_agree(own, value);
      const bool is_namesake =
          !after_[value].name.empty() && before_[own].name == after_[value].name;
      if ((!is_namesake && agree != true) || !known_.may_equal(value, egraph().class_of(own)))
        continue;
      if (is_namesake) namesake = own;
      if (agree != false || runs_have_parted_)
        twins.insert(is_namesake ? twins.begin() : twins.end(), own);
    }
    std::vector<ClassId> tried;
    for (const ValueId twin : twins) {
      const ClassId eclass = egraph().class_of(twin);
      if (tried.size() == kMostTwins || std::ranges::contains(tried, eclass)) continue;
      tried.push_back(eclass);
      auto obstacle = prove_by_cuts(known_, value, eclass);
      if (!obstacle) return true;
      if (runs_agree(twin, value) == true) obstacle->reason += "; the runs agree on it";
      suggestions_.try_emplace(value, eclass, std::move(*obstacle));
    }
    if (namesake && twins.empty()) {
      suggestions_.try_emplace(value, egraph().class_of(*namesake),
                               Obstacle{Verdict::refuted, "the runs differ on it"}, true);
    }
    return false;
  }

  const Graph& before_;
  Inquiry& inquiry_;
  // Nothing for a main graph.
  std::optional<rules::Surroundings> surroundings_;
  Forms forms_;
  Correspondence known_;
  const Graph& after_;
  // The first graph's computed values.
  std::vector<ValueId> own_values_;
  std::optional<rules::ValueAnalysis> analysis_;
  std::map<ValueId, Suggestion> suggestions_;
  // After that, a difference in the runs says nothing of a later node.
  bool runs_have_parted_ = false;
  std::set<NodeId> paired_draws_;
  std::map<const Node*, std::vector<GraphProof>> bodies_;
};

}  // namespace

GraphProof prove_graph(const Graph& before, Graph after, Inquiry& inquiry,
                       const std::optional<Enclosure>& enclosure) {
  return Matcher(before, std::move(after), inquiry, enclosure).run();
}

}  // namespace onnxsat::verify
