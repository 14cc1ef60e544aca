// Makes up left sides for a rule: the matcher run backwards. What a proof needs to be concrete
// (ranks, axes, flags) comes from a Chooser, and everything else is a fresh symbol.

#include "rules/language/claims.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <random>

#include "rules/language/interpreter.h"
#include "rules/language/random_claim.h"

namespace onnxsat::rules {
namespace {

using namespace tensor;
using Kind = Expr::Kind;

const std::vector<ElementType> kPlainTypes = {
    ElementType::float32,  ElementType::int64,   ElementType::boolean, ElementType::float16,
    ElementType::bfloat16, ElementType::float64, ElementType::int8,    ElementType::uint8,
    ElementType::int16,    ElementType::uint16,  ElementType::int32,   ElementType::uint32,
    ElementType::uint64};

bool looks_at_types(const Rule& rule) {
  bool reads_types = false;
  for (const auto* clause : {&rule.match, &rule.let, &rule.where, &rule.build}) {
    walk(*clause,
         [&](const Expr& expr) { reads_types |= expr.name == "Cast" || expr.name == "type"; });
  }
  for (const OperatorChoice& choice : rule.choices) {
    reads_types |= std::ranges::contains(choice.members, find_operator("Cast"));
  }
  return reads_types;
}

// Terms tell only reals, integers and booleans apart, unless the rule looks at types.
std::vector<ElementType> types_to_prove(const Rule& rule) {
  std::vector<ElementType> types(
      kPlainTypes.begin(), looks_at_types(rule) ? kPlainTypes.end() : kPlainTypes.begin() + 3);
  if (!rule.scope.any_type) std::erase_if(types, [](ElementType type) { return !is_float(type); });
  return types;
}

// Makes one case of a variant.
class CaseMaker : public Knowledge {
 public:
  // With `turns`, each choice starts at a random option, and not at the first.
  CaseMaker(const Rule& rule, const Variant& variant, ElementType element, Chooser& chooser,
            std::optional<std::minstd_rand> turns = std::nullopt)
      : variant_(variant),
        chooser_(chooser),
        turns_(turns),
        interpreter_(rule, *this, chooser),
        bound_(rule.scope.rank) {
    interpreter_.element = element;
    label_ = variant.label + to_string(element);
  }

  std::optional<Claim> make() {
    try {
      for (const Step& step : variant_.steps) {
        if (!add(step)) return std::nullopt;
      }
      if (!interpreter_.check_guards(variant_)) return std::nullopt;
      return claim();
    } catch (const DoesNotApply&) {
      return std::nullopt;
    } catch (const InvalidNode&) {
      return std::nullopt;
    }
  }

 private:
  Term is_constant(ValueId id) override { return flag("const", id); }
  Term is_finite(ValueId id) override { return flag("finite", id); }
  Term is_doubled(ValueId id) override {
    return std::ranges::contains(doubled_, id) ? truth(true) : flag("doubled", id);
  }
  Term near(Term actual, Term expected) override { return equal(actual, expected); }

  Term value(ValueId id) override {
    const auto found = values_.find(id);
    if (found == values_.end())
      throw interpreter_.rule.error_at(interpreter_.rule.begin, "value() takes a matched constant");
    return found->second;
  }

  Term holds_everywhere(ValueId id, Term predicate) override {
    const Graph& graph = interpreter_.graph;
    if (values_.contains(id))
      return substitute(predicate, any_element(values_.at(id).sort()), values_.at(id));
    const auto input = std::ranges::find(graph.inputs, id);
    if (input == graph.inputs.end()) {
      throw interpreter_.rule.error_at(interpreter_.rule.begin,
                                       "all() takes a tensor that the match does not compute");
    }
    facts_.emplace_back(input - graph.inputs.begin(), predicate);
    return truth(true);
  }

  Term flag(std::string_view function, ValueId id) {
    const std::string& name = interpreter_.graph[id].name;
    return variable(
        fmt::format("{}({})", function, name.empty() ? fmt::format("%new{}", index_of(id)) : name),
        Sort::boolean);
  }

  int choose(int count) {
    const int taken = chooser_.choose(count);
    return turns_ ? static_cast<int>((taken + (*turns_)() / 8) % count) : taken;
  }

  int rank_of(ValueId id) {
    return static_cast<int>(interpreter_.graph[id].type.shape.value_or(Shape()).size());
  }

  bool add(const Step& step) {
    if (step.zero_bias) {
      ids_.push_back(kAbsent);
      return true;
    }
    const ValueId id = step.definition != nullptr ? add_operator(step) : add_variable(step);
    if (id == kAbsent || rank_of(id) > bound_) return false;
    interpreter_.graph[id].name = step.name;
    interpreter_.bind(step.name, id);
    ids_.push_back(id);
    if (!step.shape || (step.definition == nullptr && !step.literal)) return true;
    return interpreter_.unify(*step.shape, interpreter_.graph[id].type.shape.value_or(Shape()));
  }

  [[nodiscard]] bool must_be_doubled(const std::string& name) const {
    return std::ranges::any_of(variant_.where, [&](const Expr& guard) {
      return guard.kind == Kind::call && guard.name == "doubled" && guard.args.size() == 1 &&
             guard.args[0].name == name;
    });
  }

  ValueId add_variable(const Step& step) {
    ElementType element = interpreter_.element;
    if (step.role != Role::data)
      element = step.role == Role::indices ? ElementType::int64 : ElementType::boolean;
    if (step.role == Role::indices && looks_at_types(interpreter_.rule) && choose(2) == 1)
      element = ElementType::int32;
    Shape shape;
    if (step.shape && !step.literal) {
      shape = produce_list(*step.shape, step.name, AttributeKind::sizes, std::nullopt);
    } else if (!step.literal) {
      const int rank =
          step.same_rank_as ? rank_of(ids_[*step.same_rank_as]) : choose_length(step.name);
      shape = fresh_list(step.name, rank, AttributeKind::sizes);
    }
    if (!step.literal && member_of(step.name).value_or(0) == 0 && !step.same_rank_as) {
      label_ += fmt::format(", {}: {}", step.name, to_string(shape));
    }
    if (must_be_doubled(step.name) && !shape.empty()) {
      shape.back() = floor_div(shape.back(), 2);
      const ValueId half = interpreter_.graph.add_input(step.name + ".half", {element, shape});
      const Op join = make_op("Concat", {{"axis", Term(std::ssize(shape) - 1)}}, 0);
      return doubled_.emplace_back(interpreter_.add_node(join, {half, half}));
    }
    if (!step.uniform) return interpreter_.graph.add_input(step.name, {element, shape});
    const Term content = step.literal
                             ? interpreter_.number(*step.literal)
                             : variable(fmt::format("value({})", step.name), sort_of(element));
    const ValueId id = interpreter_.filled(element, shape, content);
    values_.emplace(id, content);
    return id;
  }

  ValueId add_operator(const Step& step) {
    std::vector<ValueId> operands;
    for (const std::size_t operand : step.operands) {
      if (ids_[operand] != kAbsent) operands.push_back(ids_[operand]);
    }
    const int rank = operands.empty() ? 0 : rank_of(operands[0]);
    std::vector<Attribute> attributes;
    for (std::size_t i = 0; i < step.attributes.size(); ++i) {
      const auto& pattern = step.attributes[i];
      if (!pattern) continue;
      const AttributeSpec& spec = step.definition->attributes[i];
      auto value = produce(*pattern, spec, step.name + "." + spec.name, rank);
      if (!value) return kAbsent;
      attributes.emplace_back(spec.name, std::move(*value));
    }
    return interpreter_.add_node(make_op(step.definition->name, std::move(attributes), rank),
                                 std::move(operands));
  }

  bool is_closed(const Expr& pattern) {
    bool closed = true;
    walk(pattern, [&](const Expr& part) { closed &= !interpreter_.is_open(part); });
    return closed;
  }

  std::optional<AttributeValue> produce(const Expr& pattern, const AttributeSpec& spec,
                                        const std::string& place, int rank) {
    if (is_closed(pattern)) {
      AttributeValue value = interpreter_.attribute(pattern, spec);
      const auto* term = std::get_if<Term>(&value);
      const auto* terms = std::get_if<Terms>(&value);
      const bool known = term != nullptr ? term->as_integer().has_value()
                                         : terms == nullptr || to_integers(*terms);
      if (known || spec.kind > AttributeKind::element_type) return value;
    }
    if (spec.kind <= AttributeKind::element_type) {
      AttributeValue value = enumerate(spec, rank);
      if (!interpreter_.unify_attribute(pattern, value)) return std::nullopt;
      return value;
    }
    if (spec.kind >= AttributeKind::sizes)
      return produce_list(pattern, place, spec.kind, list_length(spec.kind, rank));
    return produce_term(pattern, place, spec.kind);
  }

  AttributeValue enumerate(const AttributeSpec& spec, int rank) {
    Terms terms;
    if (spec.kind == AttributeKind::choice)
      return spec.choices[choose(static_cast<int>(spec.choices.size()))];
    if (spec.kind == AttributeKind::axes || spec.kind == AttributeKind::permutation) {
      for (int axis = 0; axis < rank; ++axis) {
        if (spec.kind == AttributeKind::permutation) {
          terms.insert(terms.end() - choose(axis + 1), axis);
        } else if (choose(2) == 1) {
          terms.emplace_back(axis);
        }
      }
      label_ += fmt::format(", {}={}", spec.name, to_string(terms));
      return terms;
    }
    const int number =
        spec.kind == AttributeKind::element_type
            ? static_cast<int>(kPlainTypes[choose(static_cast<int>(kPlainTypes.size()))])
            : choose(spec.kind == AttributeKind::flag ? 2 : rank);
    label_ += fmt::format(", {}={}", spec.name, number);
    return Term(number);
  }

  static Term fresh(const std::string& name, AttributeKind kind) {
    using enum AttributeKind;
    if (kind == real) return variable(name, Sort::real);
    return kind == integer || kind == integers || kind == axis_pads ? variable(name, Sort::integer)
                                                                    : dimension(name);
  }

  static Terms fresh_list(const std::string& name, int length, AttributeKind kind) {
    Terms terms;
    for (int i = 0; i < length; ++i) terms.push_back(fresh(fmt::format("{}.{}", name, i), kind));
    return terms;
  }

  // The members of a group agree on every rank.
  int choose_length(const std::string& name) {
    const auto [entry, is_new] = lengths_.try_emplace(first_member_name(name));
    if (is_new) entry->second = choose(bound_ + 1);
    return entry->second;
  }

  Term produce_term(const Expr& pattern, const std::string& place, AttributeKind kind) {
    if (!interpreter_.is_open(pattern)) return interpreter_.number(pattern);
    const Term symbol = fresh(pattern.name == "_" ? place : pattern.name, kind);
    interpreter_.unify(pattern, symbol);
    return symbol;
  }

  Terms produce_list(const Expr& pattern, const std::string& place, AttributeKind kind,
                     std::optional<int> length) {
    if (interpreter_.is_open(pattern)) {
      const std::string& name = pattern.name == "_" ? place : pattern.name;
      Terms terms = fresh_list(name, length ? *length : choose_length(name), kind);
      interpreter_.unify(pattern, terms);
      return terms;
    }
    if (pattern.kind != Kind::list) return interpreter_.list(pattern);
    Terms terms;
    for (std::size_t i = 0; i < pattern.args.size(); ++i) {
      const Expr& item = pattern.args[i];
      const std::string item_place = fmt::format("{}.{}", place, i);
      terms.append_range(item.kind == Kind::spread
                             ? produce_list(item.args[0], item_place, kind, std::nullopt)
                             : Terms{produce_term(item, item_place, kind)});
      if (std::ssize(terms) > length.value_or(bound_)) throw DoesNotApply();
    }
    return terms;
  }

  Claim claim() {
    std::vector<ValueId> results;
    try {
      results = interpreter_.build(variant_);
    } catch (const InvalidNode& invalid) {
      results.assign(variant_.roots.size(), invalid.output);
    }
    Claim result{interpreter_.graph, interpreter_.graph, interpreter_.conditions, facts_, label_};
    result.fast_math = interpreter_.rule.fast_math;
    for (const ValueId id : ids_) {
      if (id != kAbsent && std::ranges::contains(result.assumptions, is_finite(id)))
        result.finite.push_back(id);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      const std::size_t root = variant_.roots[i];
      result.before.add_output(variant_.steps[root].name, ids_[root]);
      result.after.add_output(variant_.steps[root].name, results[i]);
    }
    remove_dead_nodes(result.before);
    remove_dead_nodes(result.after);
    return result;
  }

  const Variant& variant_;
  Chooser& chooser_;
  std::optional<std::minstd_rand> turns_;
  Interpreter interpreter_;
  int bound_;
  std::string label_;
  // By step.
  std::vector<ValueId> ids_;
  std::vector<ValueId> doubled_;
  std::map<ValueId, Term> values_;
  std::map<std::string, int> lengths_;
  std::vector<ElementFact> facts_;
};

bool visit_cases(const Rule& rule, const Variant& variant,
                 const std::function<bool(Claim)>& visit) {
  for (const ElementType element : types_to_prove(rule)) {
    Chooser chooser;
    do {
      auto claim = CaseMaker(rule, variant, element, chooser).make();
      if (claim && !visit(std::move(*claim))) return false;
    } while (chooser.next());
  }
  return true;
}

}  // namespace

void for_each_claim(const Rule& rule, const std::function<bool(Claim)>& visit) {
  const bool group = rule.is_group();
  for (int members = group ? 2 : 0; members <= (group ? rule.scope.arity : 0); ++members) {
    for (VariantChoice choice : variant_choices(rule)) {
      choice.members = members;
      const auto variant = make_variant(rule, choice);
      if (variant && !visit_cases(rule, *variant, visit)) return;
    }
  }
}

std::optional<Claim> random_claim(const Rule& rule, const Variant& variant, ElementType element,
                                  std::uint64_t seed) {
  constexpr int kMostTries = 2000;
  const std::minstd_rand turns(seed >> 32);
  // The interpreter's own choices, as of `either`, go in order, so the first few are passed over.
  std::uint64_t wanted = 1 + seed % 3;
  std::optional<Claim> last;
  Chooser chooser;
  for (int tries = 0; tries < kMostTries; ++tries) {
    if (auto claim = CaseMaker(rule, variant, element, chooser, turns).make()) {
      last = std::move(claim);
      --wanted;
    }
    if (wanted == 0 || !chooser.next()) break;
  }
  return last;
}

bool assumes_nearness(const Rule& rule) {
  bool found = false;
  walk(rule.where,
       [&](const Expr& expr) { found |= expr.kind == Kind::call && expr.name == "near"; });
  walk(rule.match, [&](const Expr& expr) {
    const bool rounded =
        expr.kind == Kind::real && convert(expr.real, ElementType::float16) != Scalar(expr.real);
    found |= rounded || (expr.kind == Kind::call && (expr.name == "/" || expr.name == "sqrt"));
  });
  return found;
}

}  // namespace onnxsat::rules
