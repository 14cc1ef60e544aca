#include "verify/model/forms.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "runtime/fold.h"
#include "verify/smt/deadline.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;

constexpr std::int64_t kBaseNodeLimit = 40'000;
constexpr std::int64_t kNodeLimitPerNode = 30;
constexpr int kMostIterations = 60;
constexpr int kSiblingRounds = 2;
// A right side of more nodes is added only if the second model has most of them.
constexpr int kLongRespelling = 10;

std::vector<const rules::Rule*> proved_rules(const Graph& wanted, const ModelOptions& options) {
  const auto has = [&](const auto& test) { return std::ranges::any_of(wanted.nodes, test); };
  const bool has_fused = has([](const tensor::Node& node) {
    return node.op.definition != nullptr && node.op.definition->in_class("Runtime");
  });
  const bool has_attention = has([](const tensor::Node& node) {
    return node.op.is("Attention") || node.op.is("RotaryEmbedding");
  });
  std::vector<const rules::Rule*> chosen;
  for (const auto list : {std::span(rules::builtin_rules()), options.rules}) {
    for (const rules::Rule& rule : list) {
      const bool leads_nowhere = (rule.group == "runtime_ops" && !has_fused) ||
                                 (rule.group == "attention" && !has_attention);
      if (rule.tested.empty() && !rule.is_way_out && (!rule.fast_math || options.fast_math) &&
          !leads_nowhere)
        chosen.push_back(&rule);
    }
  }
  return chosen;
}

// The operator, and the sizes of its result as far as they are static.
std::string outline_of(const Graph& graph, const tensor::Node& node) {
  std::string outline = node.op.type;
  for (const Term size : graph[node.outputs[0]].type.shape.value_or(Terms{}))
    outline += fmt::format(" {}", size.as_integer().value_or(-1));
  return outline;
}

rules::Saturator::Filter resembles(const Graph& wanted, const rules::TensorEGraph& egraph) {
  std::unordered_set<std::string> outlines;
  for (const tensor::Node& node : wanted.nodes) {
    if (node.op.definition != nullptr) outlines.insert(outline_of(wanted, node));
  }
  return [outlines, &egraph](const rules::Replacement& replacement) {
    const Graph& graph = replacement.graph;
    std::vector<bool> varies(graph.values.size());
    for (std::size_t i = 0; i < replacement.site.size(); ++i)
      varies[i] = !egraph.fact(first_class(replacement.site[i])).constant;
    int count = 0;
    int found = 0;
    for (const tensor::Node& node : graph.nodes) {
      if (std::ranges::none_of(node.inputs, [&](auto id) { return varies[index_of(id)]; }))
        continue;
      varies[index_of(node.outputs[0])] = true;
      ++count;
      found += outlines.contains(outline_of(graph, node)) ? 1 : 0;
    }
    return count <= kLongRespelling || 3 * found >= 2 * count;
  };
}

}  // namespace

tensor::ValueId first_result(const tensor::Node& node) {
  const auto found =
      std::ranges::find_if(node.outputs, [](tensor::ValueId id) { return id != tensor::kAbsent; });
  if (found == node.outputs.end()) throw TooHard("a node has no result");
  return *found;
}

Forms::Forms(const Graph& graph, const Graph& wanted,
             const std::optional<rules::Surroundings>& surroundings, Inquiry& inquiry)
    : inquiry_(inquiry),
      is_body_(surroundings.has_value()),
      egraph_(graph, runtime::plan_folding(graph, INT32_MAX), egraph::Recording::kOff,
              {.surroundings = surroundings, .purpose = rules::Purpose::proving}),
      rules_(proved_rules(wanted, inquiry.options)),
      saturator_(egraph_, rules_, &oracle_),
      node_limit_(kBaseNodeLimit +
                  kNodeLimitPerNode * (std::ssize(graph.nodes) + std::ssize(wanted.nodes))) {
  for (std::uint32_t id = 0; egraph_.is_original(NodeId(id)); ++id) {
    if (const tensor::Node* node = egraph_.origin(NodeId(id)).node)
      own_nodes_.emplace(node, NodeId(id));
  }
  saturator_.keep_only(resembles(wanted, egraph_));
  saturate();
  // A tool may merge siblings that only folding has made alike.
  for (int round = 0; round < kSiblingRounds; ++round) {
    const std::uint64_t changes = engine().change_count();
    saturator_.focus_on(shallowest_forms());
    saturate();
    if (engine().change_count() == changes) break;
  }
  // Equal nodes that are not modelled each have sizes of their own.
  size_facts_ = egraph_.size_facts();
  for (const tensor::Node& node : graph.nodes) {
    for (const tensor::ValueId id :
         node.op.definition == nullptr ? node.outputs : decltype(node.outputs){}) {
      if (id == tensor::kAbsent || !graph[id].type.shape) continue;
      const auto& shared = fact(egraph_.class_of(id)).type.shape;
      const Term same =
          shared ? tensor::all_equal(*graph[id].type.shape, *shared) : tensor::truth(true);
      if (!same.is_false()) size_facts_.append_range(conjuncts(same));
    }
  }
  // In order, so that no long chain of nodes is followed by recursion.
  for (std::uint32_t id = 0; egraph_.is_original(NodeId(id)); ++id) weight(first_class(NodeId(id)));
  for (const rules::Application& application : saturator_.applications()) {
    for (std::uint32_t id = application.first_added; id < application.end_added; ++id)
      makers_.emplace(NodeId(id), &application);
    if (application.first_added != application.end_added) continue;
    for (const auto& result : application.results) makers_.emplace(result.first, &application);
  }
}

void Forms::saturate() {
  egraph::RunOptions run;
  run.max_nodes = node_limit_;
  run.backoff = egraph::Backoff{.match_limit = run.max_nodes + 1};
  run.max_iterations = kMostIterations;
  run.max_seconds =
      Deadline::seconds_left().transform([](double left) { return std::max(left, 0.0) / 2; });
  run.on_iteration = [&](const egraph::IterationReport& iteration) {
    inquiry_.tell(fmt::format("saturating: {} e-nodes", iteration.nodes));
    return true;
  };
  saturator_.run(run);
}

// The form with the shortest way back to the inputs has the most folded into it.
std::vector<NodeId> Forms::shallowest_forms() const {
  std::unordered_map<ClassId, std::pair<int, NodeId>> best;
  std::vector<ClassId> classes = engine().classes();
  std::ranges::sort(classes, {}, [&](ClassId eclass) { return engine().oldest_node(eclass); });
  for (bool improved = true; improved;) {
    improved = false;
    for (const ClassId eclass : classes) {
      for (const NodeId node : engine().nodes(eclass)) {
        int depth = 0;
        for (const ClassId operand :
             fact(eclass).constant ? std::vector<ClassId>() : egraph_.operands(node))
          depth = std::max(depth, best.contains(operand) ? best.at(operand).first + 1 : INT32_MAX);
        if (depth == INT32_MAX || (best.contains(eclass) && best.at(eclass).first <= depth))
          continue;
        best[eclass] = {depth, node};
        improved = true;
      }
    }
  }
  std::vector<ClassId> waiting;
  for (const tensor::Output& output : egraph_.source().outputs)
    waiting.push_back(egraph_.class_of(output.value));
  std::vector<NodeId> chosen;
  while (!waiting.empty()) {
    const auto entry = best.extract(waiting.back());
    waiting.pop_back();
    if (entry.empty() || fact(entry.key()).constant) continue;
    if (egraph_.is_original(entry.key())) chosen.push_back(entry.mapped().second);
    waiting.append_range(egraph_.operands(entry.mapped().second));
  }
  return chosen;
}

bool Forms::is_usable(NodeId node) const {
  return egraph_.is_original(node) || !fact(first_class(node)).spoiled;
}

bool Forms::is_absent(ClassId operand) const {
  return engine().node(founder(operand)).op == rules::TensorEGraph::kAbsent;
}

bool Forms::is_final(ClassId eclass) const {
  const auto is_the_models = [&](NodeId reader) { return egraph_.is_original(reader); };
  return !is_body_ && fact(eclass).is_output &&
         std::ranges::none_of(engine().parents(eclass), is_the_models);
}

bool Forms::shows_rounding(ClassId eclass) const {
  const rules::Fact& known = fact(eclass);
  return !is_float(known.type.element) ||
         (known.demand.has(rules::Demand::kBits | rules::Demand::kTies) &&
          known.contents.grain == rules::Grain::exact);
}

const rules::Application* Forms::maker_of(NodeId node) const {
  const auto found = makers_.find(node);
  return found != makers_.end() ? found->second : nullptr;
}

NodeId Forms::node_of(const tensor::Node& node) const {
  if (const auto found = own_nodes_.find(&node); found != own_nodes_.end()) return found->second;
  // It repeats an earlier node.
  return engine().oldest_node(egraph_.class_of(first_result(node)));
}

WeightPtr Forms::weight(ClassId eclass) {
  eclass = engine().find(eclass);
  if (const auto [entry, is_new] = weights_.try_emplace(eclass); !is_new) return entry->second;
  const rules::Fact& known = fact(eclass);
  const NodeId node = known.constant ? known.constant->definition : engine().oldest_node(eclass);
  const rules::Recipe* recipe = egraph_.recipe(node);
  const tensor::Op* op = recipe != nullptr ? &recipe->op : egraph_.op(node);
  WeightPtr result;
  if (op != nullptr && known.parts.empty()) {
    std::vector<WeightPtr> operands;
    for (const ClassId operand : recipe != nullptr ? recipe->operands : egraph_.operands(node)) {
      operands.push_back(weight(operand));
      if (operands.back() == nullptr) break;
    }
    result = computed_weight(*op, std::move(operands), known.type, inquiry_.before);
  }
  if (known.constant && known.constant->data) {
    Weight both = result != nullptr ? *result : Weight{known.type};
    both.data = known.constant->data;
    result = std::make_shared<const Weight>(std::move(both));
  }
  return weights_[eclass] = result;
}

bool Forms::entails(Term condition) {
  return condition.is_true() ||
         (!condition.is_false() && oracle_.entails(size_facts_, condition).holds);
}

}  // namespace onnxsat::verify
