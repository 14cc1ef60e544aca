#include "verify/model/question.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "tensor/bodies.h"
#include "verify/proof/exact_casts.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;
using tensor::kAbsent;
using tensor::Tensor;
using tensor::ValueId;

constexpr int kDeepestForm = 16;
constexpr std::size_t kMostSizeFacts = 24;
// Up to so many elements, the prover sees a constant's numbers.
constexpr std::int64_t kMostFloatsShown = 16;
constexpr std::int64_t kMostIntegersShown = 64;
// In nodes. A tensor that the other side does not read is unlikely to lead to a proof.
constexpr double kUnsharedCost = 50;

bool is_shown(const Tensor& data) {
  return !is_plain(data.element()) || data.uniform_value() || !data.is_finite() ||
         data.count() <= (is_float(data.element()) ? kMostFloatsShown : kMostIntegersShown);
}

// Builds both sides in one graph.
class QuestionMaker {
 public:
  QuestionMaker(const Correspondence& known, ClassId goal)
      : known_(known), forms_(known.forms), weigher_(known.inquiry.weigher), goal_(goal) {
    for (const Counterpart& counterpart : known.counterparts)
      shared_.insert_range(counterpart.classes);
  }

  bool add_leaf(ValueId id) {
    if (const WeightPtr& weight = known_[id].weight) {
      const auto data = weigher_.value(weight);
      if (data) weights_.emplace_back(id, copies_[id] = add_weight(*data));
      return data.has_value();
    }
    const std::vector<ClassId>& classes = known_[id].classes;
    const auto seen =
        std::ranges::find_if(classes, [&](ClassId each) { return leaves_.contains(each); });
    const rules::Fact& fact = forms_.fact(classes[0]);
    if (!fact.type.shape || !is_plain(fact.type.element)) return false;
    copies_[id] = seen != classes.end() ? leaves_.at(*seen) : add_input(fact.type, fact.contents);
    for (const ClassId eclass : classes) leaves_.emplace(eclass, copies_[id]);
    return true;
  }

  void add_node(const tensor::Node& source) {
    tensor::Node node{source.op};
    for (const ValueId input : source.inputs)
      node.inputs.push_back(input == kAbsent ? kAbsent : copies_.at(input));
    copies_[source.outputs[0]] = append(std::move(node), known_.graph[source.outputs[0]].type);
  }

  std::optional<Question> finish(ValueId value) {
    const ClassId eclass = goal_;
    int depth = 0;
    shared_.erase(eclass);
    while (depth < kDeepestForm && choice_for(eclass, depth).cost >= kUnsharedCost) ++depth;
    if (std::isinf(choice_for(eclass, depth).cost)) return std::nullopt;
    const ValueId first = build(eclass, depth);
    tensor::Claim& claim = question_.claim;
    claim.before = claim.after = graph_;
    claim.before.add_output("result", first);
    claim.after.add_output("result", copies_.at(value));
    remove_dead_nodes(claim.before);
    remove_dead_nodes(claim.after);
    // What only the second side reads can hardly drop out.
    const auto first_readers = consumers(claim.before);
    const auto second_readers = consumers(claim.after);
    for (const ValueId input : graph_.inputs) {
      if (input != first && first_readers[index_of(input)].empty() &&
          !second_readers[index_of(input)].empty())
        return std::nullopt;
    }
    if (is_rounded_ && may_show_rounding(claim.before)) return std::nullopt;
    claim.assumptions = size_facts();
    claim.fast_math = known_.inquiry.options.fast_math;
    claim.is_inner = !forms_.is_final(eclass);
    claim.shows_rounding = forms_.shows_rounding(eclass);
    return std::move(question_);
  }

 private:
  struct Choice {
    double cost = HUGE_VAL;
    std::optional<NodeId> node;
  };
  // A constant of the first model as one of the second's, perhaps moved about.
  struct Relation {
    ValueId stored;
    std::optional<tensor::Op> move;
    Agreement agreement;
  };

  ValueId add_input(const tensor::TensorType& type, const rules::Contents& contents) {
    const std::string name = fmt::format("operand {}", graph_.inputs.size() + 1);
    if (contents.is_finite()) question_.finite.push_back(name);
    if (!contents.is_finite() && contents.may_be_mask && is_float(type.element))
      question_.claim.wild_inputs.push_back(graph_.inputs.size());
    return graph_.add_input(name, type);
  }

  ValueId add_weight(const Tensor& data) {
    return is_shown(data)
               ? graph_.add_constant(data)
               : add_input(data.type(),
                           {.may_be_nan = false, .may_be_infinite = false, .may_be_mask = false});
  }

  ValueId append(tensor::Node node, const tensor::TensorType& type) {
    node.outputs = {graph_.add_value({.type = type})};
    return graph_.nodes.emplace_back(std::move(node)).outputs[0];
  }

  // The ways in which a tool lays out a weight anew: under other sizes, transposed, or side by side
  // with others.
  static std::vector<std::optional<tensor::Op>> moves_between(const Tensor::Sizes& from,
                                                              const Tensor::Sizes& to) {
    std::vector<std::optional<tensor::Op>> moves;
    const auto count = [](const Tensor::Sizes& sizes) { return product(tensor::to_shape(sizes)); };
    const int rank = static_cast<int>(from.size());
    if (from == to) moves.emplace_back();
    if (from != to && count(from) == count(to))
      moves.emplace_back(tensor::make_op("Reshape", {{"shape", tensor::to_shape(to)}}, rank));
    if (rank == 2 && to == Tensor::Sizes{from[1], from[0]})
      moves.emplace_back(tensor::make_op("Transpose", {}, rank));
    for (int axis = 0; axis < rank && from.size() == to.size(); ++axis) {
      Tensor::Sizes piece = from;
      piece[axis] = to[axis];
      const bool is_piece = piece == to && to[axis] > 0 && from[axis] > to[axis];
      constexpr std::int64_t kMostPieces = 8;
      if (!is_piece || from[axis] > kMostPieces * to[axis]) continue;
      std::set<std::int64_t> starts = {from[axis] - to[axis]};
      for (std::int64_t start = 0; start + to[axis] <= from[axis]; start += to[axis])
        starts.insert(start);
      for (const std::int64_t start : starts) {
        moves.emplace_back(tensor::make_op(
            "Slice", {{"axis", Term(axis)}, {"start", Term(start)}, {"count", Term(to[axis])}},
            rank));
      }
    }
    return moves;
  }

  const std::optional<Relation>& relation_of(ClassId eclass, const WeightPtr& wanted) {
    const auto [entry, is_new] = relations_.try_emplace(eclass);
    const auto sizes_of = [](const WeightPtr& weight) {
      return tensor::to_integers(weight->type.shape.value_or(Terms{})).value_or(Tensor::Sizes{});
    };
    for (const auto& [id, copy] : is_new ? weights_ : decltype(weights_){}) {
      const WeightPtr& stored = known_[id].weight;
      if (stored->type.element != wanted->type.element) continue;
      for (auto& move : moves_between(sizes_of(stored), sizes_of(wanted))) {
        const WeightPtr moved =
            move ? computed_weight(*move, {stored}, wanted->type, plain_origin()) : stored;
        const auto agreement = moved != nullptr ? weigher_.compare(wanted, moved) : std::nullopt;
        if (agreement && known_.accepts(*agreement, eclass, goal_))
          return entry->second = Relation{id, std::move(move), *agreement};
      }
    }
    return entry->second;
  }

  Choice choice_for(ClassId eclass, int depth) {
    if (leaves_.contains(eclass)) return {0};
    if (const auto found = choices_.find({eclass, depth}); found != choices_.end())
      return found->second;
    Deadline::check();
    Choice best;
    const WeightPtr weight = forms_.weight(eclass);
    if (weight != nullptr) {
      if (const auto& relation = relation_of(eclass, weight)) return {relation->move ? 1.0 : 0.0};
      const auto& constant = forms_.fact(eclass).constant;
      const bool is_small =
          product(weight->type.shape.value_or(Terms{})).as_integer() <= kMostFloatsShown;
      const bool is_seen =
          is_small ||
          (constant && (constant->uniform || (constant->data && is_shown(*constant->data))));
      const auto is_computable = [&] { return weigher_.value(weight).has_value(); };
      if (is_seen && is_computable()) return {0};
      if (weight->data) best.cost = kUnsharedCost;
    }
    if (weight == nullptr && shared_.contains(eclass) && forms_.fact(eclass).type.shape)
      best.cost = kUnsharedCost;
    for (const NodeId node : depth > 0 ? forms_.engine().nodes(eclass) : std::vector<NodeId>()) {
      const tensor::Op* op = forms_.egraph().op(node);
      if (op == nullptr || !forms_.is_usable(node) || !bodies_of(*op).empty()) continue;
      if (const double cost = cost_of(node, depth); cost < best.cost) best = {cost, node};
    }
    return choices_[{eclass, depth}] = best;
  }

  // Weights come last, since comparing them is dear.
  double cost_of(NodeId node, int depth) {
    std::vector<ClassId> operands = forms_.egraph().operands(node);
    std::ranges::stable_partition(operands,
                                  [&](ClassId each) { return forms_.weight(each) == nullptr; });
    double cost = 1;
    for (const ClassId operand : operands) {
      if (!std::isinf(cost) && !forms_.is_absent(operand))
        cost += choice_for(operand, depth - 1).cost;
    }
    return cost;
  }

  ValueId build(ClassId eclass, int depth) {
    if (forms_.is_absent(eclass)) return kAbsent;
    if (const auto found = leaves_.find(eclass); found != leaves_.end()) return found->second;
    if (const auto found = built_.find(eclass); found != built_.end()) return found->second;
    const tensor::TensorType& type = forms_.fact(eclass).type;
    if (const auto form = choice_for(eclass, depth).node) {
      tensor::Node node{*forms_.egraph().op(*form)};
      for (const ClassId operand : forms_.egraph().operands(*form))
        node.inputs.push_back(build(operand, depth - 1));
      return built_[eclass] = append(std::move(node), type);
    }
    const WeightPtr weight = forms_.weight(eclass);
    if (weight == nullptr) return built_[eclass] = add_input(type, forms_.fact(eclass).contents);
    const auto& relation = relation_of(eclass, weight);
    if (!relation) {
      const auto data = weigher_.value(weight);
      if (!data) throw TooHard("a constant cannot be computed");
      return built_[eclass] = add_weight(*data);
    }
    if (weight->op || relation->move)
      question_.shared_weights.emplace_back(relation->stored, relation->agreement);
    is_rounded_ |= !known_.is_exact(relation->agreement, eclass);
    const ValueId stored = copies_.at(relation->stored);
    return built_[eclass] = relation->move ? append({*relation->move, {stored}}, type) : stored;
  }

  // The shortest of the facts that speak only of the sizes here.
  [[nodiscard]] Terms size_facts() const {
    Terms symbols;
    Terms facts;
    for (const tensor::Value& value : graph_.values) {
      for (const Term size : value.type.shape.value_or(Terms{})) {
        for (const Term symbol : traits(size).symbols) add_once(symbols, symbol);
      }
    }
    for (const Term fact : forms_.size_facts()) {
      const auto is_here = [&](Term symbol) { return std::ranges::contains(symbols, symbol); };
      if (std::ranges::all_of(traits(fact).symbols, is_here)) facts.push_back(fact);
    }
    std::ranges::stable_sort(facts, {}, &Term::size);
    facts.resize(std::min(facts.size(), kMostSizeFacts));
    for (const ValueId input : graph_.inputs) {
      for (const Term size : graph_[input].type.shape.value_or(Terms{}))
        add_once(facts, at_most(0, size));
    }
    return facts;
  }

  const Correspondence& known_;
  Forms& forms_;
  Weigher& weigher_;
  ClassId goal_;
  // Whether a constant stands for one that it only equals within rounding.
  bool is_rounded_ = false;
  Graph graph_;
  Question question_;
  // From the second graph's values, and from the first's e-classes, to those of `graph_`.
  std::map<ValueId, ValueId> copies_;
  std::vector<std::pair<ValueId, ValueId>> weights_;
  std::map<ClassId, ValueId> leaves_;
  // The values that both graphs have.
  std::set<ClassId> shared_;
  std::map<ClassId, ValueId> built_;
  std::map<ClassId, std::optional<Relation>> relations_;
  std::map<std::pair<ClassId, int>, Choice> choices_;
};

}  // namespace

std::optional<Question> question_on(const Correspondence& known, const Cut& cut, ClassId eclass) {
  QuestionMaker maker(known, eclass);
  for (const ValueId leaf : cut.leaves()) {
    if (known.is_open(leaf) || !maker.add_leaf(leaf)) return std::nullopt;
  }
  for (const std::uint32_t position : cut.nodes()) maker.add_node(known.graph.nodes[position]);
  return maker.finish(cut.value());
}

}  // namespace onnxsat::verify
