// A value that both graphs compute is a border. The nodes that only one of them has hang together
// through all other values, and through the borders that they compute.

#include "verify/model/changed_regions.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <set>

#include "rules/language/claims.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;
using tensor::kAbsent;
using tensor::Node;
using tensor::ValueId;

// Some nodes of a graph, without its constants.
Graph part_of(const Graph& graph, const std::vector<const Node*>& nodes,
              const std::function<bool(ValueId)>& is_constant) {
  Graph part;
  std::map<ValueId, ValueId> copies;
  for (const Node* source : nodes) {
    Node node{.op = source->op, .name = source->name, .spelling = source->spelling};
    for (const ValueId input : source->inputs) {
      if (input == kAbsent || is_constant(input)) continue;
      if (!copies.contains(input))
        copies[input] = part.add_input(graph[input].name, graph[input].type);
      node.inputs.push_back(copies[input]);
    }
    for (const ValueId output : source->outputs) {
      if (output != kAbsent)
        node.outputs.push_back(copies[output] =
                                   part.add_value({graph[output].name, graph[output].type}));
    }
    part.nodes.push_back(std::move(node));
  }
  return part;
}

class RegionFinder {
 public:
  explicit RegionFinder(const Correspondence& known)
      : known_(known),
        forms_(known.forms),
        egraph_(known.forms.egraph()),
        before_(egraph_.source()),
        after_(known.graph),
        sets_(forms_.engine().id_count() + after_.values.size()) {}

  GraphProof run() {
    GraphProof result;
    note_what_stays();
    std::vector<const Node*> added;
    std::vector<const Node*> removed;
    for (const Node& node : after_.nodes) {
      if (is_constant_after(first_result(node))) continue;
      ++result.nodes;
      if (!is_unchanged(node)) added.push_back(&node);
    }
    result.unchanged_nodes = result.nodes - static_cast<int>(added.size());
    for (const Node& node : before_.nodes) {
      if (!is_constant_before(first_result(node)) &&
          !kept_.contains(forms_.engine().survivor(forms_.node_of(node))))
        removed.push_back(&node);
    }
    for (const Node* node : added)
      join(*node, &RegionFinder::key_after, &RegionFinder::is_constant_after);
    for (const Node* node : removed)
      join(*node, &RegionFinder::key_before, &RegionFinder::is_constant_before);
    std::map<std::size_t, std::size_t> positions;
    std::vector<std::pair<std::vector<const Node*>, std::vector<const Node*>>> members;
    const auto members_at = [&](std::size_t key) -> auto& {
      const std::size_t position =
          positions.try_emplace(sets_.find_set(key), members.size()).first->second;
      members.resize(std::max(members.size(), position + 1));
      return members[position];
    };
    for (const Node* node : added)
      members_at(key_after(first_result(*node))).second.push_back(node);
    for (const Node* node : removed)
      members_at(key_before(first_result(*node))).first.push_back(node);
    for (const auto& [first, second] : members) result.regions.push_back(describe(first, second));
    return result;
  }

 private:
  [[nodiscard]] bool is_constant_after(ValueId id) const { return known_[id].weight != nullptr; }
  [[nodiscard]] bool is_constant_before(ValueId id) const {
    return forms_.weight(egraph_.class_of(id)) != nullptr;
  }

  [[nodiscard]] bool is_unchanged(const Node& node) const {
    const Counterpart& counterpart = known_[first_result(node)];
    return counterpart.ground == Counterpart::Ground::form && egraph_.is_original(counterpart.form);
  }

  void note_what_stays() {
    for (const Node& node : after_.nodes) {
      if (is_unchanged(node))
        kept_.insert(forms_.engine().survivor(known_[first_result(node)].form));
    }
    for (std::size_t id = 0; id < after_.values.size(); ++id) {
      if (const std::size_t key = key_after(ValueId(id)); key < forms_.engine().id_count())
        borders_.insert(key);
    }
  }

  [[nodiscard]] std::size_t key_before(ValueId id) const { return index(egraph_.class_of(id)); }
  [[nodiscard]] std::size_t key_after(ValueId id) const {
    for (const ClassId eclass : known_[id].classes) {
      if (egraph_.is_original(eclass)) return index(eclass);
    }
    return forms_.engine().id_count() + index_of(id);
  }

  void join(const Node& node, std::size_t (RegionFinder::*key)(ValueId) const,
            bool (RegionFinder::*is_constant)(ValueId) const) {
    const std::size_t own = (this->*key)(first_result(node));
    for (const ValueId input : node.inputs) {
      if (input == kAbsent || (this->*is_constant)(input) || borders_.contains((this->*key)(input)))
        continue;
      sets_.union_set(own, (this->*key)(input));
    }
  }

  [[nodiscard]] ChangedRegion describe(const std::vector<const Node*>& first,
                                       const std::vector<const Node*>& second) const {
    ChangedRegion region{
        part_of(before_, first, [&](ValueId id) { return is_constant_before(id); }),
        part_of(after_, second, [&](ValueId id) { return is_constant_after(id); })};
    const auto note_rule = [&](NodeId form) {
      const rules::Application* maker = forms_.maker_of(form);
      if (maker != nullptr && rules::assumes_nearness(*maker->rule))
        known_.inquiry.assume("a rounded constant that a rule names is the exact one");
      if (maker != nullptr && !std::ranges::contains(region.rules, maker->rule->name))
        region.rules.push_back(maker->rule->name);
    };
    for (const Node* node : first) note_rule(forms_.node_of(*node));
    for (const Node* node : second) {
      const Counterpart& counterpart = known_[first_result(*node)];
      if (counterpart.ground == Counterpart::Ground::form) note_rule(counterpart.form);
      region.needed_prover |= counterpart.ground == Counterpart::Ground::prover;
      if (counterpart.ground != Counterpart::Ground::assumed || !region.reason.empty()) continue;
      region.verdict = counterpart.obstacle.verdict;
      region.reason = name_of(after_, *node) + ": " + counterpart.obstacle.reason;
    }
    return region;
  }

  const Correspondence& known_;
  Forms& forms_;
  const rules::TensorEGraph& egraph_;
  const Graph& before_;
  const Graph& after_;
  // Over the e-classes, and then the second graph's values.
  boost::disjoint_sets_with_storage<> sets_;
  std::set<NodeId> kept_;
  std::set<std::size_t> borders_;
};

}  // namespace

GraphProof changed_regions(const Correspondence& known) { return RegionFinder(known).run(); }

}  // namespace onnxsat::verify
