#include "rules/saturation/attempt.h"

#include <algorithm>
#include <cmath>

#include "rules/saturation/constants.h"
#include "rules/saturation/rounding.h"
#include "rules/saturation/shared_source.h"
#include "tensor/claim.h"
#include "tensor/float_format.h"
#include "tensor/likely_size.h"

namespace onnxsat::rules {
namespace {

using namespace tensor;

// Constants written with six digits are this many units in float32's last place from the truth.
constexpr double kNearUnits = 8;
// all() looks at no more elements than this, unless they are uniform.
constexpr std::int64_t kMostInspected = 1 << 16;

// ONNX stores float attributes in 32 bits; those of Clip and Pad are operands of the data's type.
// False if one overflows there, or loses digits that float64 data has.
bool round_attributes(Op& op, ElementType data) {
  const bool is_wide = data == ElementType::float64;
  const ElementType stored =
      is_wide && (op.is("Clip") || op.is("Pad")) ? data : ElementType::float32;
  for (std::size_t i = 0; i < op.attributes.size(); ++i) {
    const AttributeSpec& spec = op.definition->attributes[i];
    if (spec.kind != AttributeKind::real || !spec.fallback) continue;
    const auto exact = evaluate(std::get<Term>(op.attributes[i].value));
    if (!exact) return false;
    const double rounded = to_double(convert(*exact, stored));
    if (is_wide && rounded != to_double(*exact)) return false;
    if (std::isfinite(rounded) != std::isfinite(to_double(*exact))) return false;
    op.attributes[i].value = real(rounded);
  }
  return true;
}

// Proofs take integers to be unbounded, which narrow and unsigned ones are far from.
bool wraps_around(const Operator& definition, ElementType operand, ElementType result) {
  if (!is_integer(operand) || operand == ElementType::int64 || operand == ElementType::int32)
    return false;
  return is_integer(result) &&
         (definition.traits.rounds() || definition.traits.effect == Effect::selects);
}

// ONNX Runtime's MatMul cannot broadcast a batch of 1 to one of 0, unless its right operand is a
// plain matrix.
Term can_broadcast_batches(const Graph& graph, const Node& node) {
  if (!node.op.is("MatMul")) return truth(true);
  const Shape left = graph[node.inputs[0]].type.shape.value_or(Shape());
  const Shape right = graph[node.inputs[1]].type.shape.value_or(Shape());
  Term can = truth(true);
  for (std::size_t back = 3; right.size() > 2 && back <= std::max(left.size(), right.size());
       ++back) {
    const Term a = back <= left.size() ? left[left.size() - back] : 1;
    const Term b = back <= right.size() ? right[right.size() - back] : 1;
    can = can && (equal(a, b) || (at_most(1, a) && at_most(1, b)));
  }
  return can;
}

// By value of a replacement: whether it would be a constant.
std::vector<bool> constants_of(const TensorEGraph& graph, const Replacement& replacement) {
  std::vector<bool> constant(replacement.graph.values.size());
  for (std::size_t i = 0; i < replacement.site.size(); ++i) {
    constant[i] = graph.fact(first_class(replacement.site[i])).constant.has_value();
  }
  for (const Node& node : replacement.graph.nodes) {
    constant[index_of(node.outputs[0])] =
        std::ranges::all_of(node.inputs,
                            [&](ValueId input) { return constant[index_of(input)]; }) &&
        sizes_needed(node.op).empty() &&
        !inflates(node.op, replacement.graph[node.outputs[0]].type);
  }
  return constant;
}

bool has_equal_halves(const Tensor& data) {
  if (data.sizes().empty() || data.count() == 0 || data.sizes().back() % 2 != 0) return false;
  const std::string_view bytes = data.bytes();
  const std::size_t half = bytes.size() / data.count() * data.sizes().back() / 2;
  for (std::size_t at = 0; half > 0 && at < bytes.size(); at += 2 * half) {
    if (bytes.substr(at, half) != bytes.substr(at + half, half)) return false;
  }
  return half > 0;
}

// Looks for a Concat of a tensor with itself, behind operators that treat both halves alike.
bool has_equal_halves(const TensorEGraph& graph, ClassId eclass, int reach = 8) {
  const Fact& fact = graph.fact(eclass);
  if (fact.constant && fact.constant->data) return has_equal_halves(*fact.constant->data);
  if (reach == 0 || !fact.type.shape || fact.type.shape->empty()) return false;
  const Term last = std::ssize(*fact.type.shape) - 1;
  // The first form is the model's own.
  const NodeId node = graph.engine().nodes(eclass)[0];
  const Op* op = graph.op(node);
  const std::vector<ClassId> operands = graph.operands(node);
  if (op == nullptr || op->definition == nullptr || operands.empty()) return false;
  if (op->is("Concat"))
    return op->term("axis") == last && operands.size() == 2 && operands[0] == operands[1];
  const Shape before = graph.fact(operands[0]).type.shape.value_or(Shape());
  if (before.empty() || before.back() != fact.type.shape->back()) return false;
  bool keeps =
      (traits_of(*op).elementwise && operands.size() == 1) || op->is("Reshape") || op->is("Expand");
  keeps |= op->is("Mul") && graph.fact(operands[1]).type.shape == Shape();
  keeps |= (op->is("Slice") || op->is("Gather")) && op->integer("axis") + 1 < std::ssize(before);
  return keeps && has_equal_halves(graph, operands[0], reach - 1);
}

class FormSearch {
 public:
  FormSearch(const TensorEGraph& graph, const Replacement& replacement)
      : graph_(graph),
        replacement_(replacement),
        constant_(constants_of(graph, replacement)),
        producer_(producers(replacement.graph)) {}

  [[nodiscard]] bool finds(ClassId eclass, ValueId value) const {
    const Fact& fact = graph_.fact(eclass);
    if (constant_[index_of(value)])
      return fact.constant && fact.type == replacement_.graph[value].type;
    if (index_of(value) < replacement_.site.size()) {
      return graph_.engine().find(eclass) ==
             graph_.engine().class_of(replacement_.site[index_of(value)]);
    }
    const Node& wanted = replacement_.graph.nodes[producer_[index_of(value)]];
    return std::ranges::any_of(graph_.engine().nodes(eclass), [&](NodeId node) {
      const Op* op = graph_.op(node);
      return op != nullptr && *op == wanted.op &&
             std::ranges::equal(
                 graph_.operands(node), wanted.inputs,
                 [&](ClassId operand, ValueId input) { return finds(operand, input); });
    });
  }

 private:
  const TensorEGraph& graph_;
  const Replacement& replacement_;
  std::vector<bool> constant_;
  std::vector<std::uint32_t> producer_;
};

}  // namespace

Attempt::Attempt(const TensorEGraph& graph, const Rule& rule, const Variant& variant,
                 const Site& site, Chooser& chooser)
    : graph_(graph),
      variant_(variant),
      site_(site),
      chooser_(chooser),
      interpreter_(rule, *this, chooser) {}

const Fact& Attempt::fact(ValueId id) const {
  if (index_of(id) >= site_.size()) throw DoesNotApply();
  return fact(index_of(id));
}

Term Attempt::is_constant(ValueId id) { return truth(fact(id).constant.has_value()); }

bool Attempt::is_guarded(unsigned needs) const {
  for (std::size_t i = 0; i < site_.size(); ++i) {
    if (variant_.steps[i].definition != nullptr && fact(i).demand.has(needs)) return true;
  }
  return false;
}

// Where a NaN comes by accident and no guard deals with it, the model's result is lost anyway.
Term Attempt::is_finite(ValueId id) {
  const Contents& held = fact(id).contents;
  if (held.is_finite()) return truth(true);
  const unsigned needs =
      Demand::kNonFinite | (held.may_be_infinite ? unsigned{Demand::kInfinities} : 0);
  if (held.may_be_mask || is_guarded(needs)) return truth(false);
  forgoes_ |= needs;
  return truth(true);
}

// A proof takes it for finite(), so only a rule that is marked as tested may rely on more.
Term Attempt::is_finite_with(ValueId id, ValueId projection) {
  if (interpreter_.rule.tested.empty()) return is_finite(id);
  if (std::max(index_of(id), index_of(projection)) >= site_.size()) throw DoesNotApply();
  return truth(rules::is_finite_with(graph_, first_class(site_[index_of(id)]),
                                     first_class(site_[index_of(projection)])));
}

Demand Attempt::demand(ValueId id) {
  forgoes_ |= (Demand::kZeros | Demand::kTies) & ~fact(id).demand.needs;
  return fact(id).demand;
}

Term Attempt::is_doubled(ValueId id) {
  if (index_of(id) >= site_.size()) throw DoesNotApply();
  return truth(has_equal_halves(graph_, first_class(site_[index_of(id)])));
}

// One that the target does not give leaves `prefer` undecided, and is 0 elsewhere. A proof
// tries both ends there.
Term Attempt::threshold(const std::string& name) {
  if (graph_.purpose() != Purpose::running && !preferring_) {
    if (!any_threshold_) any_threshold_ = chooser_.choose(2) == 0 ? 0 : INT32_MAX;
    return any_threshold_.value_or(0);
  }
  const auto given = graph_.thresholds().find(name);
  if (given == graph_.thresholds().end()) return preferring_ ? Knowledge::threshold(name) : 0;
  const double number = given->second;
  return number == std::trunc(number) && std::abs(number) < 0x1p53
             ? Term(static_cast<std::int64_t>(number))
             : real(number);
}

Term Attempt::typical(Term size) {
  if (graph_.purpose() != Purpose::running) return preferring_ ? Knowledge::typical(size) : 1;
  const auto value = typical_value(size, graph_.typical_sizes());
  return value ? *value : Knowledge::typical(size);
}

bool Attempt::is_original(ValueId id) {
  return index_of(id) < site_.size() && graph_.is_original(first_class(site_[index_of(id)]));
}

bool Attempt::is_rescaled(ValueId id) {
  if (!is_original(id)) return false;
  const auto is_computed = [&](ClassId operand) { return !graph_.fact(operand).constant; };
  const auto rescales = [&](NodeId reader) {
    const tensor::Op* op = graph_.op(reader);
    return op != nullptr && (op->is("Mul") || op->is("Add") || op->is("BatchNormalization")) &&
           std::ranges::count_if(graph_.operands(reader), is_computed) == 1;
  };
  std::vector<NodeId> readers = graph_.engine().parents(first_class(site_[index_of(id)]));
  std::erase_if(readers, [&](NodeId reader) { return !graph_.is_original(reader); });
  return readers.size() == 1 && rescales(readers[0]);
}

Term Attempt::value(ValueId id) {
  const auto& constant = fact(id).constant;
  if (!constant || !constant->uniform || std::isnan(to_double(*constant->uniform)))
    throw DoesNotApply();
  return to_term(*constant->uniform);
}

Term Attempt::holds_everywhere(ValueId id, Term predicate) {
  const auto& constant = fact(id).constant;
  const Term element = any_element(sort_of(fact(id).type.element));
  const auto holds_for = [&](Scalar given) {
    const Valuation valuation{
        [&](Term symbol) { return symbol == element ? std::optional(given) : std::nullopt; }};
    return evaluate(predicate, valuation) == Scalar(true);
  };
  if (constant && constant->uniform) return truth(holds_for(*constant->uniform));
  if (!constant || !constant->data || constant->data->count() > kMostInspected) return truth(false);
  for (std::int64_t i = 0; i < constant->data->count(); ++i) {
    if (!holds_for(constant->data->at(i))) return truth(false);
  }
  return truth(true);
}

// A number that every float type holds, such as 1 or 0.5, is near only to itself.
Term Attempt::near(Term actual, Term expected) {
  const auto given = evaluate(actual);
  const auto wanted = evaluate(expected);
  if (!given || !wanted) return equal(actual, expected);
  const double a = to_double(*given);
  const double b = to_double(*wanted);
  if (a == b || convert(b, ElementType::bfloat16) == Scalar(b)) return truth(a == b);
  const ElementType element = interpreter_.element;
  const double unit =
      kNearUnits *
      float_format(element == ElementType::float64 ? element : ElementType::float32).epsilon();
  return truth(std::abs(a - b) <= std::abs(b) * std::max(unit, float_format(element).epsilon()));
}

bool Attempt::is_in_scope(std::size_t position) {
  const Step& step = variant_.steps[position];
  const Fact& known = fact(position);
  const Scope& scope = interpreter_.rule.scope;
  if (!known.type.shape || std::ssize(*known.type.shape) > scope.rank) return false;
  if (step.definition != nullptr) {
    return step.operands.empty() ||
           !wraps_around(*step.definition, fact(step.operands[0]).type.element, known.type.element);
  }
  if (step.uniform && !(known.constant && known.constant->uniform)) return false;
  if (step.literal && !known.type.shape->empty()) return false;
  if (step.same_rank_as && known.type.shape->size() != fact(*step.same_rank_as).type.shape->size())
    return false;
  if (step.role != Role::data) return true;
  if (interpreter_.element == ElementType::undefined) interpreter_.element = known.type.element;
  return known.type.element == interpreter_.element &&
         (scope.any_type || is_float(known.type.element));
}

bool Attempt::bind_attributes(const Step& step, const Op& op) {
  const int rank =
      step.operands.empty() ? 0 : static_cast<int>(fact(step.operands[0]).type.shape->size());
  for (std::size_t i = 0; i < step.attributes.size(); ++i) {
    const AttributeValue& given = op.attributes[i].value;
    const auto& pattern = step.attributes[i];
    if (pattern ? !interpreter_.unify_attribute(*pattern, given)
                : given != default_value(step.definition->attributes[i], rank)) {
      return false;
    }
  }
  return true;
}

bool Attempt::bind(std::size_t position) {
  const Step& step = variant_.steps[position];
  const TensorType& type = fact(position).type;
  const ValueId id = interpreter_.graph.add_value({"", type});
  if (step.definition != nullptr && !bind_attributes(step, *graph_.op(site_[position])))
    return false;
  if (step.zero_bias && !equal(value(id), 0).is_true()) return false;
  if (step.literal && !interpreter_.require(near(value(id), interpreter_.number(*step.literal))))
    return false;
  interpreter_.bind(step.name, id);
  return !step.shape || interpreter_.unify(*step.shape, type.shape.value_or(Shape()));
}

bool Attempt::matches() {
  for (std::size_t position = 0; position < site_.size(); ++position) {
    if (!is_in_scope(position)) return false;
  }
  try {
    for (std::size_t position = 0; position < site_.size(); ++position) {
      if (!bind(position)) return false;
    }
    if (!interpreter_.check_guards(variant_)) return false;
    preferring_ = true;
    if (!interpreter_.is_preferred(variant_)) return false;
    preferring_ = false;
    return graph_.purpose() == Purpose::proving || interpreter_.is_safe(variant_);
  } catch (const DoesNotApply&) {
    return false;
  }
}

std::vector<std::uint64_t> Attempt::shared_key() const {
  std::vector<std::uint64_t> key = {static_cast<std::uint64_t>(interpreter_.element)};
  for (const auto& [name, bound] : interpreter_.bindings()) {
    const bool shared = !member_of(name);
    if (const auto* id = std::get_if<ValueId>(&bound)) {
      if (name.starts_with("%bias")) continue;
      key.push_back(shared ? index(graph_.engine().class_of(site_[index_of(*id)]))
                           : fact(*id).type.shape->size());
    } else if (const auto* terms = std::get_if<Terms>(&bound)) {
      key.push_back(terms->size());
      if (shared) std::ranges::transform(*terms, std::back_inserter(key), &Term::hash);
    } else if (shared) {
      const auto* term = std::get_if<Term>(&bound);
      key.push_back(term != nullptr ? term->hash()
                                    : std::hash<std::string>()(std::get<std::string>(bound)));
    }
  }
  return key;
}

std::optional<Replacement> Attempt::build() && {
  std::vector<ValueId> results;
  try {
    results = interpreter_.build(variant_);
  } catch (const DoesNotApply&) {
    return std::nullopt;
  } catch (const InvalidNode&) {
    return std::nullopt;
  }
  Replacement replacement{.graph = std::move(interpreter_.graph),
                          .site = site_,
                          .guard = all_of(interpreter_.conditions)};
  for (std::size_t i = 0; i < results.size(); ++i) {
    replacement.results.emplace_back(site_[variant_.roots[i]], results[i]);
    replacement.graph.outputs.push_back({"", results[i]});
  }
  remove_dead_nodes(replacement.graph);
  for (Node& node : replacement.graph.nodes) {
    if (!round_attributes(node.op, replacement.graph[node.outputs[0]].type.element))
      return std::nullopt;
    replacement.guard = replacement.guard && can_broadcast_batches(replacement.graph, node);
  }
  if (replacement.guard.is_false()) return std::nullopt;
  for (std::size_t i = 0; i < site_.size(); ++i) {
    if (variant_.steps[i].definition != nullptr) replacement.matched.push_back(site_[i]);
  }
  if (may_show_wrapping(variant_, replacement.graph)) return std::nullopt;
  replacement.forgoes = forgoes_;
  // A way out follows its operator's definition, which is all that a runtime's kernel promises.
  const bool may_round_otherwise =
      graph_.purpose() != Purpose::proving && !interpreter_.rule.is_way_out;
  if (may_round_otherwise && !rounds_alike(variant_, replacement.graph)) {
    const std::vector<bool> replaced = replaced_steps(variant_, replacement.graph);
    for (std::size_t i = 0; i < site_.size(); ++i) {
      if (replaced[i] && needs_its_bits(graph_, site_[i])) return std::nullopt;
    }
    replacement.forgoes |= Demand::kBits;
  }
  return replacement;
}

bool is_known(const TensorEGraph& graph, const Replacement& replacement) {
  const FormSearch search(graph, replacement);
  return std::ranges::all_of(replacement.results, [&](const auto& result) {
    return search.finds(first_class(result.first), result.second);
  });
}

std::optional<std::vector<ClassId>> add_right_side(TensorEGraph& graph,
                                                   const Replacement& replacement) {
  const std::vector<bool> constant = constants_of(graph, replacement);
  const std::size_t first_new = graph.engine().id_count();
  std::vector<ClassId> classes(constant.size());
  std::ranges::transform(replacement.site, classes.begin(), egraph::first_class);
  // Constants go first, since only they can be refused.
  for (const bool constants : {true, false}) {
    for (const Node& node : replacement.graph.nodes) {
      const ValueId output = node.outputs[0];
      if (constant[index_of(output)] != constants) continue;
      std::vector<ClassId> operands;
      for (const ValueId input : node.inputs) operands.push_back(classes[index_of(input)]);
      const TensorType& type = replacement.graph[output].type;
      const auto added = constants ? add_constant(graph, node.op, operands, type)
                                   : first_class(graph.add(node.op, operands, type).node);
      if (!added) return std::nullopt;
      classes[index_of(output)] = *added;
    }
  }
  if (!hand_down_demands(graph, replacement, classes, first_new)) return std::nullopt;
  std::vector<ClassId> results;
  for (const auto& [root, value] : replacement.results) results.push_back(classes[index_of(value)]);
  return results;
}

}  // namespace onnxsat::rules
