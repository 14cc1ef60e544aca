#include "rules/saturation/snapshot.h"

#include <algorithm>
#include <ranges>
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

// Finds the applications that chosen e-nodes rest on. Within an e-class, applications link e-nodes.
// The shortest chains from the chosen one to the source's are needed, and so are the chains to the
// e-nodes that their applications matched.
class Provenance {
 public:
  Provenance(const TensorEGraph& graph, std::span<const Application> applications)
      : graph_(graph),
        engine_(graph.engine()),
        applications_(applications),
        links_(engine_.id_count()),
        towards_anchor_(engine_.id_count()),
        anchored_(engine_.id_count()),
        involved_(engine_.id_count()),
        used_(applications.size()) {
    for (std::size_t position = 0; position < applications.size(); ++position) {
      for (const auto& [root, result] : applications[position].results) {
        links_[index(engine_.survivor(root))].emplace_back(engine_.survivor(result), position);
        links_[index(engine_.survivor(result))].emplace_back(engine_.survivor(root), position);
      }
    }
  }

  std::vector<std::size_t> trace(const std::vector<NodeId>& chosen) {
    is_chosen_.assign(engine_.id_count(), false);
    for (const NodeId node : chosen) is_chosen_[index(engine_.class_of(node))] = true;
    for (const NodeId node : chosen) {
      if (!graph_.is_original(engine_.class_of(node))) use_maker(node);
    }
    pending_.insert_range(pending_.begin(), chosen);
    for (std::size_t next = 0; next < pending_.size(); ++next)
      involve(engine_.survivor(pending_[next]));  // NOLINT(modernize-loop-convert): it grows
    std::vector<std::size_t> positions;
    for (std::size_t position = 0; position < used_.size(); ++position) {
      if (used_[position]) positions.push_back(position);
    }
    return positions;
  }

 private:
  struct Link {
    NodeId other;
    std::size_t application;
  };

  void involve(NodeId node) {
    if (involved_[index(node)]) return;
    involved_[index(node)] = true;
    const ClassId eclass = engine_.class_of(node);
    if (!anchored_[index(eclass)]) anchor(node);
    if (const auto& link = towards_anchor_[index(node)]) {
      use(link->application);
      pending_.push_back(link->other);
    }
  }

  // The inside of a right side may be chosen without its root, when a Reshape there has cancelled.
  void use_maker(NodeId node) {
    const auto maker =
        std::ranges::upper_bound(applications_, index(node), {}, &Application::end_added);
    if (maker == applications_.end() || maker->first_added > index(node)) return;
    const ClassId root = engine_.class_of(maker->results[0].first);
    const bool has_own_chain = is_chosen_[index(root)] && graph_.is_original(root);
    if (!has_own_chain && !graph_.fact(engine_.class_of(node)).constant)
      use(static_cast<std::size_t>(maker - applications_.begin()));
  }

  // The first e-node of an e-class to be involved is where its chains end.
  void anchor(NodeId start) {
    anchored_[index(engine_.class_of(start))] = true;
    std::vector<NodeId> reached = {start};
    for (std::size_t next = 0; next < reached.size(); ++next) {
      const NodeId node = reached[next];
      if (graph_.is_original(node)) pending_.push_back(node);
      for (const auto& [other, application] : links_[index(node)]) {
        if (other == start || towards_anchor_[index(other)]) continue;
        towards_anchor_[index(other)] = Link{node, application};
        reached.push_back(other);
      }
    }
  }

  void use(std::size_t application) {
    if (!used_[application]) pending_.append_range(applications_[application].matched);
    used_[application] = true;
  }

  const TensorEGraph& graph_;
  const egraph::EGraph& engine_;
  std::span<const Application> applications_;
  std::vector<std::vector<Link>> links_;
  std::vector<std::optional<Link>> towards_anchor_;
  std::vector<bool> anchored_, involved_, used_, is_chosen_;
  std::vector<NodeId> pending_;
};

}  // namespace

Snapshot::Snapshot(const TensorEGraph& graph, const AllowedForms* allowed)
    : graph_(graph), values_(graph.engine().id_count(), kUnseen) {
  for (const Output& output : graph.source().outputs)
    alternatives_.roots.push_back(value_of(graph.class_of(output.value)));
  for (std::uint32_t value = 0; value < classes_.size(); ++value) describe(value, allowed);
  if (allowed == nullptr) return;
  for (const auto& [value, way] : std::views::zip(alternatives_.values, original_choices()))
    value.ways[0].original = way == 0;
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

void Snapshot::describe(std::uint32_t value, const AllowedForms* allowed) {
  const ClassId eclass = classes_[value];
  const Fact& fact = graph_.fact(eclass);
  Alternatives::Value& described = alternatives_.values.emplace_back(fact.type, fact.parts);
  std::vector<NodeId>& nodes = nodes_.emplace_back();
  if (fact.constant) {
    described.constant = true;
    described.stored_bytes = stored_bytes(fact);
    described.uniform = fact.constant->uniform;
    described.ways.push_back({.original = graph_.is_original(graph_.engine().nodes(eclass)[0])});
    nodes.push_back(fact.constant->definition);
    return;
  }
  for (const NodeId node :
       allowed != nullptr ? allowed->forms(eclass) : graph_.usable_nodes(eclass)) {
    // The source is in topological order, so its first node in each e-class forms no cycle.
    Alternatives::Way way{.op = graph_.op(node),
                          .original = nodes.empty() && graph_.is_original(node)};
    const egraph::Node stored = graph_.engine().node(node);
    if (stored.op == TensorEGraph::kProjection) way.output = static_cast<int>(stored.payload);
    for (const ClassId operand : graph_.operands(node)) way.operands.push_back(value_of(operand));
    described.ways.push_back(std::move(way));
    nodes.push_back(node);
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

std::vector<std::size_t> Snapshot::applications_used(
    const Choices& choices, std::span<const Application> applications) const {
  return Provenance(graph_, applications).trace(nodes(choices));
}

}  // namespace onnxsat::rules
