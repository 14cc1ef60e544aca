#include "rules/saturation/tensor_egraph.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "io/error.h"
#include "rules/saturation/constants.h"

namespace onnxsat::rules {
namespace {

using namespace tensor;

bool provably_differ(const TensorType& a, const TensorType& b) {
  if (a.element != b.element) return true;
  return a.shape && b.shape && all_equal(*a.shape, *b.shape).is_false();
}

// Small constants that are computed are data; of two expressions, the older cannot need the newer.
bool is_better(const Constant& a, const Constant& b) {
  return std::pair(!a.data, a.age) < std::pair(!b.data, b.age);
}

}  // namespace

egraph::Op TensorEGraph::code_of(const Operator& definition) {
  return kFirstModelled + static_cast<egraph::Op>(&definition - operators().data());
}

TensorEGraph::TensorEGraph(const Graph& graph, const std::vector<bool>& foldable,
                           egraph::Recording recording, Circumstances circumstances)
    : source_(graph),
      thresholds_(std::move(circumstances.thresholds)),
      typical_sizes_(std::move(circumstances.typical_sizes)),
      purpose_(circumstances.purpose),
      analysis_(std::in_place, graph, circumstances.surroundings),
      present_(kFirstModelled + operators().size()),
      loaded_(graph.values.size()),
      engine_(this, recording) {
  for (const auto* leaves : {&graph.inputs, &graph.captures}) {
    for (const ValueId value : *leaves) {
      const auto added = insert(kInput, index_of(value), {}, source_fact(value));
      record_origin(added, {nullptr, value});
    }
  }
  for (const Node& node : graph.nodes) load_node(node, foldable);
  for (const Output& output : graph.outputs)
    facts_[index(load_value(output.value))].is_output = true;
  // Values that are one e-class must meet the demands on each.
  for (std::size_t value = 0; value < loaded_.size(); ++value) {
    if (loaded_[value])
      facts_[index(*loaded_[value])].demand.add(analysis_->demand(ValueId(value)));
  }
  analysis_.reset();
  pending_may_fold_ = true;
  collect_size_facts();
  engine_.rebuild();
}

Fact TensorEGraph::source_fact(ValueId value) const {
  return {.type = source_[value].type, .contents = analysis_->contents(value)};
}

void TensorEGraph::record_origin(const egraph::Added& added, Origin origin) {
  if (added.is_new) origins_.push_back(origin);
  if (origin.value != tensor::kAbsent) loaded_[index_of(origin.value)] = added.eclass;
}

ClassId TensorEGraph::load_value(ValueId value) {
  if (value == tensor::kAbsent) {
    const auto added = insert(kAbsent, 0, {}, {});
    record_origin(added, {});
    return added.eclass;
  }
  auto& loaded = loaded_[index_of(value)];
  if (loaded) return *loaded;
  const auto& data = source_[value].data;
  if (!data) throw Error("", fmt::format("nothing computes the value '{}'", source_[value].name));
  const ClassId eclass = add_data(*data, 0, analysis_->contents(value));
  origins_.resize(engine_.id_count(), {nullptr, value});
  return loaded.emplace(eclass);
}

void TensorEGraph::load_node(const Node& node, const std::vector<bool>& foldable) {
  std::vector<ClassId> inputs;
  for (const ValueId input : node.inputs) inputs.push_back(load_value(input));
  // A node over run-time values may yet turn out to be constant.
  const auto is_fixed = [&](ClassId input) {
    return fact(input).constant || engine_.node(founder(input)).op == kAbsent;
  };
  const auto is_foldable = [&](ValueId output) {
    return output != tensor::kAbsent && foldable[index_of(output)];
  };
  const bool known = std::ranges::all_of(inputs, is_fixed);
  pending_may_fold_ =
      known ? std::ranges::any_of(node.outputs, is_foldable)
            : node.op.definition != nullptr && !inflates(node.op, source_[node.outputs[0]].type);
  const egraph::Op code = node.op.definition != nullptr ? code_of(*node.op.definition) : kOpaque;
  if (node.outputs.size() == 1 && node.outputs[0] != tensor::kAbsent) {
    record_origin(insert(code, intern(node.op), inputs, source_fact(node.outputs[0])),
                  {&node, node.outputs[0]});
    return;
  }
  // Operators that differ in their outputs differ, so a tuple is never shared.
  ops_.push_back(node.op);
  const auto tuple =
      insert(code, ops_.size() - 1, inputs, {.parts = source_.types_of(node.outputs)});
  record_origin(tuple, {&node});
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    const ValueId output = node.outputs[i];
    if (output == tensor::kAbsent) continue;
    pending_may_fold_ = foldable[index_of(output)];
    record_origin(insert(kProjection, i, std::span(&tuple.eclass, 1), source_fact(output)),
                  {&node, output});
  }
}

void TensorEGraph::collect_size_facts() {
  size_facts_ = source_.assumed;
  std::unordered_set<Term> seen;
  const auto is_static = [&](ValueId id) { return static_bytes(source_[id].type).has_value(); };
  for (const Node& node : source_.nodes) {
    if (node.op.definition == nullptr) continue;
    if (std::ranges::all_of(node.inputs, is_static) && sizes_needed(node.op).empty()) continue;
    for (const Condition& condition : meaning(node.op, source_.types_of(node.inputs)).conditions) {
      if (!condition.holds.is_false() && seen.insert(condition.holds).second)
        size_facts_.push_back(condition.holds);
    }
  }
}

const Op* TensorEGraph::op(NodeId node) const {
  const egraph::Node stored = engine_.node(node);
  return stored.op == kOpaque || stored.op >= kFirstModelled ? &ops_[stored.payload] : nullptr;
}

std::vector<ClassId> TensorEGraph::operands(NodeId node) const {
  std::vector<ClassId> result;
  for (const ClassId child : engine_.node(node).children) result.push_back(engine_.find(child));
  return result;
}

std::vector<NodeId> TensorEGraph::usable_nodes(ClassId eclass) const {
  std::vector<NodeId> usable;
  for (const NodeId node : engine_.nodes(eclass)) {
    if (std::ranges::contains(operands(node), eclass)) continue;
    if (fact(eclass).spoiled && !(usable.empty() && is_original(node))) continue;
    usable.push_back(node);
    if (engine_.node(node).op == kInput) break;
  }
  return usable;
}

bool TensorEGraph::contains(const Operator& definition) const {
  return present_[code_of(definition)];
}

egraph::Payload TensorEGraph::intern(const Op& op) {
  const std::uint64_t hash = op.hash();
  if (op.deterministic) {
    for (auto [entry, end] = ops_by_hash_.equal_range(hash); entry != end; ++entry) {
      if (ops_[entry->second] == op) return entry->second;
    }
    ops_by_hash_.emplace(hash, ops_.size());
  }
  ops_.push_back(op);
  return ops_.size() - 1;
}

egraph::Added TensorEGraph::insert(egraph::Op code, egraph::Payload payload,
                                   std::span<const ClassId> operands, Fact fact) {
  pending_ = std::move(fact);
  return engine_.add(code, payload, operands);
}

egraph::Added TensorEGraph::add(Op op, std::span<const ClassId> operands, TensorType type) {
  pending_may_fold_ = !inflates(op, type);
  const egraph::Op code = code_of(*op.definition);
  const Contents contents = contents_of_result(op, describe(operands), type.element);
  return insert(code, intern(op), operands, {.type = std::move(type), .contents = contents});
}

ClassId TensorEGraph::add_data(Tensor data, int depth) {
  const Contents contents = contents_of(data);
  return add_data(std::move(data), depth, contents);
}

ClassId TensorEGraph::add_data(Tensor data, int depth, Recipe recipe) {
  const auto next = NodeId(engine_.id_count());
  const ClassId eclass = add_data(std::move(data), depth);
  if (purpose_ != Purpose::running && index(next) < engine_.id_count())
    recipes_.emplace(next, std::move(recipe));
  return eclass;
}

const Recipe* TensorEGraph::recipe(NodeId data) const {
  const auto found = recipes_.find(data);
  return found != recipes_.end() ? &found->second : nullptr;
}

ClassId TensorEGraph::add_data(Tensor data, int depth, const Contents& contents) {
  const std::uint64_t hash = data.hash();
  for (auto [entry, end] = tensors_by_hash_.equal_range(hash); entry != end; ++entry) {
    if (tensors_[entry->second] == data) return engine_.add(kData, entry->second).eclass;
  }
  tensors_by_hash_.emplace(hash, tensors_.size());
  tensors_.push_back(data);
  Fact fact{.type = data.type(), .contents = contents};
  const auto uniform = data.uniform_value();
  fact.constant = {NodeId(engine_.id_count()), constants_made_++, depth, std::move(data), uniform};
  return insert(kData, tensors_.size() - 1, {}, std::move(fact)).eclass;
}

std::optional<Constant> TensorEGraph::as_constant(NodeId node) {
  const egraph::Node stored = engine_.node(node);
  if (!may_fold_[index(node)] || stored.op < kOpaque) return std::nullopt;
  int depth = 0;
  std::vector<const Fact*> inputs;
  for (const ClassId child : stored.children) {
    if (engine_.node(founder(child)).op == kAbsent) continue;
    const Fact& input = fact(child);
    if (!input.constant) return std::nullopt;
    depth = std::max(depth, input.constant->depth);
    inputs.push_back(&input);
  }
  const Op* applied = op(node);
  const bool modelled = applied != nullptr && applied->definition != nullptr;
  if (modelled && !sizes_needed(*applied).empty()) return std::nullopt;
  return Constant{.definition = node,
                  .age = constants_made_++,
                  .depth = analysis_ ? 0 : depth + 1,
                  .uniform = modelled ? uniform_result(*applied, inputs) : std::nullopt};
}

bool TensorEGraph::is_dequantized(NodeId node) const {
  const Op* applied = op(node);
  if (applied == nullptr) return false;
  if (!applied->is("Cast")) return traits_of(*applied).dequantizes;
  const Fact& operand = fact(engine_.node(node).children[0]);
  return operand.dequantized && is_integer(operand.type.element);
}

std::vector<Operand> TensorEGraph::describe(std::span<const ClassId> operands) const {
  std::vector<Operand> described;
  for (const ClassId operand : operands) {
    const Fact& known = fact(operand);
    described.emplace_back(known.type.element, known.contents, index(engine_.find(operand)),
                           known.type.shape ? known.type.shape->size() : 0);
  }
  return described;
}

void TensorEGraph::raise(Fact& fact, ClassId eclass, const Demand& demand) {
  if (fact.constant) return;
  const unsigned gained = demand.needs & ~fact.demand.needs;
  fact.demand.add(demand);
  if (gained == 0) return;
  fact.spoiled |= (fact.forgone & gained) != 0;
  gained_needs_.emplace_back(eclass, gained);
}

void TensorEGraph::ask_of_new(ClassId eclass, const Demand& demand) {
  Fact& fact = facts_[index(engine_.find(eclass))];
  fact.demand.add(within_reach(demand, fact.contents));
}

void TensorEGraph::ask(ClassId eclass, const Demand& demand) {
  Fact& fact = facts_[index(engine_.find(eclass))];
  raise(fact, eclass, within_reach(demand, fact.contents));
}

// Only what was gained goes on: what a rule's own right side asks of its operands, such as a Div of
// its divisor, is no demand of the model's.
void TensorEGraph::pass_on_demands() {
  while (!gained_needs_.empty()) {
    const auto [eclass, gained] = gained_needs_.back();
    gained_needs_.pop_back();
    const bool gives_floats = is_float(fact(eclass).type.element);
    for (const NodeId node : engine_.nodes(eclass)) {
      const std::vector<ClassId> classes = operands(node);
      const std::vector<Operand> described = describe(classes);
      const Op* applied = op(node);
      for (std::size_t i = 0; i < classes.size(); ++i) {
        const Demand passed =
            applied == nullptr ? Demand{gained}
                               : demand_on_operand(*applied, described, i, gives_floats, {gained});
        ask(classes[i], {passed.needs & gained});
      }
    }
  }
}

void TensorEGraph::on_add(const egraph::EGraph& graph, NodeId node) {
  Fact fact = std::exchange(pending_, {});
  may_fold_.push_back(pending_may_fold_);
  if (!fact.constant) fact.constant = as_constant(node);
  if (!fact.constant) present_[graph.node(node).op] = true;
  fact.dequantized = is_dequantized(node);
  facts_.push_back(std::move(fact));
}

bool TensorEGraph::on_child_change(const egraph::EGraph& graph, NodeId node) {
  Fact& fact = facts_[index(graph.class_of(node))];
  if (fact.constant) return false;
  fact.constant = as_constant(node);
  return fact.constant.has_value();
}

egraph::Joined TensorEGraph::on_merge(ClassId into, ClassId from) {
  Fact& kept = facts_[index(into)];
  Fact& other = facts_[index(from)];
  if (provably_differ(kept.type, other.type)) {
    throw Error(
        "", fmt::format("a rule made {} equal to {}; this is a bug in onnxsat, please report it",
                        to_string(kept.type), to_string(other.type)));
  }
  const auto known = [](const Fact& fact) {
    return std::tuple(fact.constant.has_value(), fact.constant && fact.constant->uniform);
  };
  const auto kept_before = known(kept);
  // The older spelling of the sizes is the one that the source's attributes use, and the older
  // contents are those of the source's own form.
  if (index(from) < index(into)) {
    kept.type = other.type;
    if (!kept.constant) kept.contents = other.contents;
  }
  if (other.constant && (!kept.constant || is_better(*other.constant, *kept.constant))) {
    kept.constant = other.constant;
    kept.contents = other.contents;
  }
  raise(other, into, kept.demand);
  raise(kept, into, other.demand);
  kept.dequantized |= other.dequantized;
  kept.is_output |= other.is_output;
  kept.forgone |= other.forgone;
  kept.spoiled |= other.spoiled;
  return {known(kept) != kept_before, known(kept) != known(other)};
}

}  // namespace onnxsat::rules
