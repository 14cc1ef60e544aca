// An e-class is reached once all operands of one of its allowed e-nodes are. As in Dijkstra's
// algorithm, the e-node that is nearest to the source goes first: its distance is the number of new
// e-nodes between it and values that the source has too.

#include "rules/saturation/allowed_forms.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace onnxsat::rules {
namespace {

constexpr double kOptionalDistance = 1000;

bool is_reshape(const TensorEGraph& graph, NodeId node) {
  return graph.op(node) != nullptr && graph.op(node)->is("Reshape");
}

}  // namespace

AllowedForms::AllowedForms(const TensorEGraph& graph, const Test& is_allowed,
                           std::size_t first_optional)
    : graph_(graph),
      first_optional_(first_optional),
      missing_(graph.engine().id_count(), -1),
      readers_(missing_.size()),
      plainest_(missing_.size()),
      distances_(missing_.size()) {
  const egraph::EGraph& engine = graph.engine();
  std::vector<std::pair<ClassId, NodeId>> leaves;
  for (std::uint32_t id = 0; id < missing_.size(); ++id) {
    const ClassId eclass{id};
    if (engine.find(eclass) != eclass) continue;
    const Fact& fact = graph.fact(eclass);
    if (fact.constant) {
      if (is_allowed(fact.constant->definition))
        leaves.emplace_back(eclass, fact.constant->definition);
      continue;
    }
    for (const NodeId node : graph.usable_nodes(eclass)) {
      if (engine.node(node).op != TensorEGraph::kAbsent && !is_allowed(node)) continue;
      const std::vector<ClassId> operands = graph.operands(node);
      missing_[index(node)] = static_cast<int>(operands.size());
      for (const ClassId operand : operands) readers_[index(operand)].push_back(node);
      if (operands.empty()) leaves.emplace_back(eclass, node);
    }
  }
  for (const auto& [eclass, node] : leaves) spread_from(eclass, node);
  settle_ready_nodes();
}

double AllowedForms::distance(NodeId node) const {
  double total = graph_.is_original(node) ? 0 : 1;
  if (index(node) >= first_optional_) total = kOptionalDistance;
  for (const ClassId operand : graph_.operands(node)) total += distances_[index(operand)];
  return total;
}

void AllowedForms::spread_from(ClassId eclass, NodeId form) {
  if (reaches(eclass)) return;
  plainest_[index(eclass)] = form;
  if (!graph_.is_original(eclass) && !graph_.fact(eclass).constant)
    distances_[index(eclass)] = distance(form);
  for (const NodeId reader : readers_[index(eclass)]) {
    if (--missing_[index(reader)] > 0) continue;
    ready_.emplace_back(distance(reader), reader);
    std::ranges::push_heap(ready_, std::greater());
  }
}

void AllowedForms::settle_ready_nodes() {
  while (!ready_.empty()) {
    std::ranges::pop_heap(ready_, std::greater());
    const NodeId node = ready_.back().second;
    ready_.pop_back();
    spread_from(graph_.engine().class_of(node), node);
  }
}

bool AllowedForms::reaches_outputs() const {
  return std::ranges::all_of(graph_.source().outputs, [&](const tensor::Output& output) {
    return reaches(graph_.class_of(output.value));
  });
}

std::vector<NodeId> AllowedForms::forms(ClassId eclass) const {
  std::vector<NodeId> found = {plainest_[index(eclass)].value()};
  for (const NodeId node : graph_.usable_nodes(eclass)) {
    if (node != found[0] && missing_[index(node)] == 0) found.push_back(node);
  }
  return found;
}

bool AllowedForms::has_reached_reshape(ClassId eclass) const {
  return std::ranges::any_of(graph_.engine().nodes(eclass), [&](NodeId node) {
    return is_reshape(graph_, node) && reaches(graph_.operands(node)[0]);
  });
}

// What the outputs need of it, in the source's order.
std::vector<NodeId> AllowedForms::unreached_source() const {
  std::set<NodeId> found;
  std::vector<ClassId> pending;
  for (const tensor::Output& output : graph_.source().outputs)
    pending.push_back(graph_.class_of(output.value));
  while (!pending.empty()) {
    const ClassId eclass = pending.back();
    pending.pop_back();
    const NodeId own = graph_.engine().nodes(eclass)[0];
    if (!reaches(eclass) && found.insert(own).second && !graph_.fact(eclass).constant)
      pending.append_range(graph_.operands(own));
  }
  return {found.begin(), found.end()};
}

std::vector<NodeId> AllowedForms::dead_ends(ClassId eclass) const {
  std::vector<NodeId> found;
  std::set<ClassId> seen = {eclass};
  for (std::vector<ClassId> pending = {eclass}; !pending.empty();) {
    const ClassId next = pending.back();
    pending.pop_back();
    for (const NodeId node : graph_.usable_nodes(next)) {
      std::vector<ClassId> lacking = graph_.operands(node);
      std::erase_if(lacking, [&](ClassId operand) { return reaches(operand); });
      if (lacking.empty()) found.push_back(node);
      for (const ClassId operand : lacking) {
        if (!graph_.is_original(operand) && seen.insert(operand).second) pending.push_back(operand);
      }
    }
  }
  return found;
}

// Each obstacle is then taken for granted, so that the search goes on behind it. A value that
// cannot be stored is in nobody's way if its elements can be had in another shape.
std::vector<AllowedForms::Blocked> AllowedForms::obstacles(
    const std::function<bool(ClassId)>& can_be_stored) && {
  std::vector<Blocked> found;
  for (const NodeId node : unreached_source()) {
    const ClassId eclass = graph_.engine().class_of(node);
    const Fact& fact = graph_.fact(eclass);
    if (reaches(eclass)) continue;
    const bool is_avoidable = !fact.is_output && !can_be_stored(eclass);
    if (is_avoidable && (fact.constant || has_reached_reshape(eclass))) continue;
    found.push_back({node, dead_ends(eclass)});
    if (!is_avoidable) spread_from(eclass, node);
    for (const NodeId reader : graph_.engine().parents(eclass)) {
      const ClassId view = graph_.engine().class_of(reader);
      if (is_reshape(graph_, reader) && !can_be_stored(eclass) && can_be_stored(view))
        spread_from(view, reader);
    }
    settle_ready_nodes();
  }
  return found;
}

}  // namespace onnxsat::rules
