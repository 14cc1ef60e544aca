// Two terms are equal if the first equals the second's top node as that was first added, and each
// child of that equals the node chosen for the child's e-class. So a walk down the chosen graph
// asks the engine for one short explanation at each place that changed. Applications that share an
// explanation, or a node that is not in both graphs, are joined in a union-find.

#include "optimizer/explain/chain.h"

#include <map>
#include <numeric>

#include "egraph/explanation.h"

namespace onnxsat::optimizer {
namespace {

using rules::ClassId;
using rules::NodeId;

class Tracer {
 public:
  Tracer(const rules::TensorEGraph& egraph, std::span<const NodeId> chosen,
         std::span<const rules::Application> applications)
      : egraph_(egraph),
        engine_(egraph.engine()),
        applications_(applications),
        used_(applications.size()),
        explained_(engine_.id_count()),
        entered_(engine_.id_count()),
        parent_(engine_.id_count() + applications.size()) {
    std::ranges::iota(parent_, 0);
    for (const NodeId node : chosen) chosen_.emplace(engine_.class_of(node), node);
  }

  Chains run() && {
    for (const NodeId term : output_terms()) visit(term);
    while (!pending_.empty()) {
      const NodeId node = pending_.back();
      pending_.pop_back();
      for (const ClassId child : egraph::first_form(engine_, node).children) {
        if (!egraph_.is_original(node) && !egraph_.is_original(founder(child)))
          attach(founder(child), index(node));
        visit(founder(child));
      }
    }
    return collect();
  }

 private:
  // A node that repeats an earlier one has no term of its own.
  [[nodiscard]] std::vector<NodeId> output_terms() const {
    std::unordered_map<tensor::ValueId, NodeId> terms;
    for (std::uint32_t node = 0; egraph_.is_original(NodeId{node}); ++node)
      terms.emplace(egraph_.origin(NodeId{node}).value, NodeId{node});
    std::vector<NodeId> outputs;
    for (const tensor::Output& output : egraph_.source().outputs) {
      const auto found = terms.find(output.value);
      outputs.push_back(found != terms.end() ? found->second
                                             : engine_.nodes(egraph_.class_of(output.value))[0]);
    }
    return outputs;
  }

  [[nodiscard]] NodeId target_of(NodeId term) const {
    if (const auto& constant = egraph_.fact(first_class(term)).constant)
      return constant->definition;
    const auto found = chosen_.find(engine_.class_of(term));
    return found == chosen_.end() ? term : found->second;
  }

  std::size_t find(std::size_t item) {
    while (parent_[item] != item) item = parent_[item] = parent_[parent_[item]];
    return item;
  }
  void join(std::size_t a, std::size_t b) { parent_[find(a)] = find(b); }
  [[nodiscard]] std::size_t item_of(std::size_t application) const {
    return engine_.id_count() + application;
  }

  // What both graphs have, and weights, would tie unrelated changes together.
  void attach(NodeId node, std::size_t item) {
    const bool stays = egraph_.is_original(node) && target_of(node) == node;
    if (!stays && !egraph_.fact(first_class(node)).constant) join(index(node), item);
  }

  void visit(NodeId term) {
    if (explained_[index(term)]) return;
    explained_[index(term)] = true;
    const NodeId target = target_of(term);
    if (!entered_[index(target)]) pending_.push_back(target);
    entered_[index(target)] = true;
    if (term == target) return;
    attach(target, index(term));
    for (const egraph::Chain& chain : egraph::explain(engine_, term, target).chains) {
      for (const egraph::Step& step : chain.steps) {
        if (step.reason) use(*step.reason, term);
      }
    }
  }

  void use(std::size_t position, NodeId term) {
    join(item_of(position), index(term));
    if (used_[position]) return;
    used_[position] = true;
    for (const NodeId node : applications_[position].matched) attach(node, item_of(position));
    for (const auto& [root, result] : applications_[position].results) {
      if (!egraph_.is_original(result)) attach(result, item_of(position));
    }
  }

  Chains collect() {
    Chains chains;
    std::map<std::size_t, std::size_t> by_leader;
    for (std::size_t position = 0; position < used_.size(); ++position) {
      if (!used_[position]) continue;
      const auto [known, is_new] = by_leader.try_emplace(find(item_of(position)), by_leader.size());
      if (is_new) chains.applications.emplace_back();
      chains.applications[known->second].push_back(position);
    }
    for (std::uint32_t node = 0; node < engine_.id_count(); ++node) {
      const auto found = by_leader.find(find(node));
      if (found != by_leader.end()) chains.chain_of.emplace(NodeId{node}, found->second);
    }
    return chains;
  }

  const rules::TensorEGraph& egraph_;
  const egraph::EGraph& engine_;
  std::span<const rules::Application> applications_;
  std::unordered_map<ClassId, NodeId> chosen_;
  std::vector<bool> used_;
  std::vector<bool> explained_;
  std::vector<bool> entered_;
  std::vector<NodeId> pending_;
  // E-nodes, then applications.
  std::vector<std::size_t> parent_;
};

}  // namespace

Chains trace_chains(const rules::TensorEGraph& egraph, std::span<const NodeId> chosen,
                    std::span<const rules::Application> applications) {
  return Tracer(egraph, chosen, applications).run();
}

}  // namespace onnxsat::optimizer
