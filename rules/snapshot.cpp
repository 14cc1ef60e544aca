#include "rules/snapshot.h"

#include <algorithm>
#include <unordered_map>

namespace onnxsat::rules {
namespace {

using namespace tensor;
constexpr std::uint32_t kUnseen = Alternatives::kNoOperand;

const Application* creator_of(NodeId node, std::span<const Application> applications) {
  const auto found =
      std::ranges::upper_bound(applications, index(node), {}, &Application::end_added);
  return found != applications.end() && found->first_added <= index(node) ? &*found : nullptr;
}

std::int64_t stored_bytes(const Fact& fact) {
  if (const auto bytes = static_bytes(fact.type)) return *bytes;
  std::int64_t total = 0;
  if (fact.constant && fact.constant->data) {
    for (const std::string& text : fact.constant->data->strings()) total += std::ssize(text);
  }
  return total;
}

// Copies chosen e-nodes, and the definitions of the constants that they read, into a Graph.
class GraphBuilder {
 public:
  GraphBuilder(const TensorEGraph& graph, std::span<const NodeId> chosen,
               std::span<const Application> applications)
      : graph_(graph),
        engine_(graph.engine()),
        source_(graph.source()),
        applications_(applications) {
    for (const NodeId node : chosen) chosen_.emplace(engine_.class_of(node), node);
  }

  Extracted build() && {
    Graph& result = extracted_.graph;
    result.name = source_.name;
    result.extras = source_.extras;
    for (const ValueId input : source_.inputs)
      result.inputs.push_back(add_value(graph_.class_of(input), source_[input]));
    for (const ValueId input : source_.captures)
      result.captures.push_back(add_value(graph_.class_of(input), source_[input]));
    for (Output output : source_.outputs) {
      output.value = value_of(graph_.class_of(output.value));
      result.outputs.push_back(std::move(output));
    }
    while (!pending_.empty()) {
      const ClassId eclass = pending_.back();
      pending_.pop_back();
      define(eclass);
    }
    // As near to the source's order as the dependencies allow.
    std::ranges::sort(nodes_, {}, &std::pair<NodeId, Node>::first);
    for (auto& [place, node] : nodes_) result.nodes.push_back(std::move(node));
    sort_nodes(result);
    return std::move(extracted_);
  }

 private:
  ValueId add_value(ClassId eclass, tensor::Value value) {
    extracted_.constant.push_back(graph_.fact(eclass).constant.has_value());
    extracted_.classes.push_back(eclass);
    const ValueId id = extracted_.graph.add_value(std::move(value));
    values_.try_emplace(eclass, id);
    return id;
  }

  [[nodiscard]] NodeId node_of(ClassId eclass) const {
    const auto& constant = graph_.fact(eclass).constant;
    return constant ? constant->definition : chosen_.at(eclass);
  }

  ValueId value_of(ClassId eclass) {
    if (engine_.node(founder(eclass)).op == TensorEGraph::kAbsent) return kAbsent;
    if (const auto known = values_.find(eclass); known != values_.end()) return known->second;
    const Fact& fact = graph_.fact(eclass);
    const NodeId node = node_of(eclass);
    const ValueId named =
        graph_.origin(graph_.is_original(node) ? node : engine_.nodes(eclass)[0]).value;
    tensor::Value value = named == kAbsent ? tensor::Value() : source_[named];
    value.type = fact.type;
    value.data = fact.constant ? fact.constant->data : std::nullopt;
    if (!value.data) pending_.push_back(eclass);
    return add_value(eclass, std::move(value));
  }

  // A new node takes the name of the nearest one of its type that it was made from.
  [[nodiscard]] std::string inherited_name(NodeId node) const {
    const std::string& type = graph_.op(node)->type;
    while (const Application* creator = creator_of(node, applications_)) {
      const auto alike = std::ranges::find(creator->matched, type,
                                           [&](NodeId old) { return graph_.op(old)->type; });
      if (alike == creator->matched.end()) return "";
      node = *alike;
    }
    const Node* origin = graph_.origin(node).node;
    return origin != nullptr && !origin->name.empty() ? origin->name + "_rewritten" : "";
  }

  std::size_t add_node(NodeId id) {
    Node node;
    if (const Node* origin = graph_.origin(id).node) {
      node = *origin;
      node.inputs.clear();
    } else {
      node.op = *graph_.op(id);
      node.name = inherited_name(id);
    }
    for (const ClassId operand : graph_.operands(id)) node.inputs.push_back(value_of(operand));
    nodes_.emplace_back(engine_.nodes(engine_.class_of(id))[0], std::move(node));
    return nodes_.size() - 1;
  }

  void define(ClassId eclass) {
    const NodeId node = node_of(eclass);
    const egraph::Node stored = engine_.node(node);
    if (stored.op != TensorEGraph::kProjection) {
      nodes_[add_node(node)].second.outputs = {values_.at(eclass)};
      return;
    }
    const ClassId tuple = engine_.find(stored.children[0]);
    const auto [known, is_new] = tuples_.try_emplace(tuple);
    if (is_new) {
      known->second = add_node(node_of(tuple));
      // An output that nothing reads is still computed, and may be required.
      for (ValueId& output : nodes_[known->second].second.outputs) {
        if (output == kAbsent) continue;
        extracted_.constant.push_back(graph_.fact(tuple).constant.has_value());
        extracted_.classes.push_back(graph_.class_of(output));
        output = extracted_.graph.add_value(source_[output]);
      }
    }
    nodes_[known->second].second.outputs[stored.payload] = values_.at(eclass);
  }

  const TensorEGraph& graph_;
  const egraph::EGraph& engine_;
  const Graph& source_;
  std::span<const Application> applications_;
  std::unordered_map<ClassId, NodeId> chosen_;
  std::unordered_map<ClassId, ValueId> values_;
  std::unordered_map<ClassId, std::size_t> tuples_;
  std::vector<ClassId> pending_;
  std::vector<std::pair<NodeId, Node>> nodes_;
  Extracted extracted_;
};

}  // namespace

Snapshot::Snapshot(const TensorEGraph& graph)
    : graph_(graph), values_(graph.engine().id_count(), kUnseen) {
  for (const Output& output : graph.source().outputs)
    alternatives_.roots.push_back(value_of(graph.class_of(output.value)));
  for (std::uint32_t value = 0; value < classes_.size(); ++value) describe(value);
}

std::uint32_t Snapshot::value_of(ClassId eclass) {
  if (graph_.engine().node(founder(eclass)).op == TensorEGraph::kAbsent)
    return Alternatives::kNoOperand;
  std::uint32_t& value = values_[index(eclass)];
  if (value == kUnseen) {
    value = classes_.size();
    classes_.push_back(eclass);
  }
  return value;
}

void Snapshot::describe(std::uint32_t value) {
  const ClassId eclass = classes_[value];
  const Fact& fact = graph_.fact(eclass);
  Alternatives::Value& described = alternatives_.values.emplace_back(fact.type, fact.parts);
  std::vector<NodeId>& nodes = nodes_.emplace_back();
  const std::vector<NodeId> members = graph_.engine().nodes(eclass);
  if (fact.constant) {
    described.constant = true;
    described.stored_bytes = stored_bytes(fact);
    described.uniform = fact.constant->uniform;
    described.ways.push_back({.original = graph_.is_original(members[0])});
    nodes.push_back(fact.constant->definition);
    return;
  }
  for (const NodeId node : members) {
    const std::vector<ClassId> operands = graph_.operands(node);
    if (std::ranges::contains(operands, eclass)) continue;
    // The source is in topological order, so its first node in each e-class forms no cycle.
    Alternatives::Way way{.op = graph_.op(node),
                          .original = nodes.empty() && graph_.is_original(node)};
    const egraph::Node stored = graph_.engine().node(node);
    if (stored.op == TensorEGraph::kProjection) way.output = static_cast<int>(stored.payload);
    for (const ClassId operand : operands) way.operands.push_back(value_of(operand));
    described.ways.push_back(std::move(way));
    nodes.push_back(node);
    if (stored.op == TensorEGraph::kInput) break;
  }
}

std::vector<NodeId> Snapshot::nodes(const Choices& choices) const {
  std::vector<NodeId> chosen;
  for (std::uint32_t value = 0; value < choices.size(); ++value) {
    if (choices[value] >= 0) chosen.push_back(node(value, choices[value]));
  }
  return chosen;
}

Choices Snapshot::original_choices() const {
  Choices choices(classes_.size(), -1);
  std::vector<std::uint32_t> pending = alternatives_.roots;
  while (!pending.empty()) {
    const std::uint32_t value = pending.back();
    pending.pop_back();
    if (value == Alternatives::kNoOperand || choices[value] == 0) continue;
    choices[value] = 0;
    pending.append_range(alternatives_.values[value].ways[0].operands);
  }
  return choices;
}

Extracted Snapshot::extract(const Choices& choices,
                            std::span<const Application> applications) const {
  return GraphBuilder(graph_, nodes(choices), applications).build();
}

// A new node counts the application that made it, and those that made what that one matched. An
// application that only equated two nodes counts if it let one of the nodes so far be dropped.
std::vector<std::size_t> Snapshot::applications_used(
    const Choices& choices, std::span<const Application> applications) const {
  const egraph::EGraph& engine = graph_.engine();
  std::vector<bool> kept(engine.id_count());
  std::vector<bool> involved(engine.id_count());
  std::vector<bool> involved_classes(engine.id_count());
  std::vector<bool> used(applications.size());
  const auto involve = [&](NodeId node) {
    involved[index(node)] = true;
    involved_classes[index(engine.class_of(node))] = true;
  };
  for (const NodeId node : nodes(choices)) {
    kept[index(node)] = true;
    involve(node);
  }
  // Latest first, since an application matches only what earlier ones made.
  for (std::size_t position = applications.size(); position-- > 0;) {
    const Application& application = applications[position];
    for (std::uint32_t node = application.first_added; node < application.end_added; ++node) {
      if (involved[node] && !graph_.fact(ClassId{node}).constant) used[position] = true;
    }
    for (const auto& [root, result] : application.results) {
      const bool only_equates =
          index(result) < application.first_added || graph_.fact(first_class(result)).constant;
      const bool reached = graph_.is_original(root) ? involved_classes[index(engine.class_of(root))]
                                                    : involved[index(root)];
      const bool goes_on = graph_.is_original(result) || involved[index(result)];
      if (only_equates && reached && goes_on && !kept[index(engine.survivor(root))])
        used[position] = true;
    }
    if (used[position]) std::ranges::for_each(application.matched, involve);
  }
  std::vector<std::size_t> positions;
  for (std::size_t position = 0; position < used.size(); ++position) {
    if (used[position]) positions.push_back(position);
  }
  return positions;
}

}  // namespace onnxsat::rules
