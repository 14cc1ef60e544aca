#include "verify/smt/context.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace onnxsat::verify {
namespace {

constexpr int kMostQuestions = 40'000;
constexpr std::size_t kMostMatches = 24;

// A read, without the entries of its index that only mean something inside a binder.
struct Access {
  Term read;
  std::vector<std::optional<Term>> index;
};

std::vector<Access> accesses(Term term) {
  std::vector<Access> found;
  visit_scoped(term, [&](Term part, const Terms& bound) {
    if (part.kind() == TermKind::read) {
      Access& access = found.emplace_back(part);
      for (const Term entry : part.args()) {
        access.index.push_back(mentions_any(entry, bound) ? std::nullopt : std::optional(entry));
      }
    }
    return !traits(part).tensors.empty();
  });
  return found;
}

struct Binding {
  Terms open;
  Terms variables;
  Terms values;

  void extend(const Access& pattern, const Access& target) {
    for (std::size_t axis = 0; axis < pattern.index.size(); ++axis) {
      const auto& from = pattern.index[axis];
      const auto& to = target.index[axis];
      if (from && to) extend(*from, *to);
    }
  }

  void extend(Term pattern, Term target) {
    if (pattern.kind() == TermKind::ite) {
      const bool alike = target.kind() == TermKind::ite;
      extend(pattern.args()[2], alike ? target.args()[2] : target);
      extend(pattern.args()[1], alike ? target.args()[1] : target);
      return;
    }
    const Term entry = replace(pattern, variables, values);
    for (const Term variable : open) {
      const auto value = solve_for(variable, entry, target);
      if (!value || mentions_any(*value, open)) continue;
      variables.push_back(variable);
      values.push_back(*value);
      std::erase(open, variable);
      return;
    }
  }
};

}  // namespace

std::pair<Term, Term> long_division(Term dividend, Term divisor, bool rounds) {
  const auto degree = [](const IntegerMonomial& monomial) {
    return std::pair(monomial.factors.size(), monomial.coefficient > 0);
  };
  const IntegerMonomial lead = std::ranges::max(integer_monomials(divisor), {}, degree);
  Term quotient;
  if (lead.coefficient <= 0) return {quotient, dividend};
  for (const auto& [coefficient, factors] : integer_monomials(dividend)) {
    const auto rest = without(factors, lead.factors);
    if (rest && (rounds || coefficient % lead.coefficient == 0)) {
      quotient = quotient + coefficient / lead.coefficient * tensor::product(*rest);
    }
  }
  return {quotient, dividend - quotient * divisor};
}

std::vector<Terms> matches(const Terms& variables, Term pattern, Term target) {
  const std::vector<Access> patterns = accesses(pattern);
  const std::vector<Access> targets = accesses(target);
  std::vector<std::pair<const Access*, const Access*>> pairs;
  for (const Access& from : patterns) {
    for (const Access& to : targets) {
      if (from.read.name() == to.read.name()) pairs.emplace_back(&from, &to);
    }
  }
  std::vector<Terms> found;
  for (const auto& [first_from, first_to] : pairs) {
    Binding binding{.open = variables};
    binding.extend(*first_from, *first_to);
    for (const auto& [from, to] : pairs) {
      if (!binding.open.empty()) binding.extend(*from, *to);
    }
    Terms point;
    for (const Term variable : variables) {
      const bool is_open = std::ranges::contains(binding.open, variable);
      point.push_back(is_open ? 0 : replace(variable, binding.variables, binding.values));
    }
    if (!std::ranges::contains(found, point)) found.push_back(std::move(point));
    if (found.size() == kMostMatches) break;
  }
  return found;
}

Terms instances(const std::vector<Universal>& universals, Term target) {
  Terms found;
  for (const auto& [variables, holds] : universals) {
    if (variables.empty()) {
      add_once(found, holds);
      continue;
    }
    std::vector<Terms> points = matches(variables, holds, target);
    if (traits(holds).tensors.empty()) points.emplace_back(variables.size());
    for (const Terms& point : points) {
      // The statement was simplified for variables that are at least 0.
      Term natural = tensor::truth(true);
      for (const Term value : point) natural = natural && at_most(Term(0), value);
      add_once(found, implies(natural, replace(holds, variables, point)));
    }
  }
  return found;
}

Terms connected_facts(const Terms& facts, Term formula) {
  Terms links = traits(formula).symbols;
  for (const Term tensor : traits(formula).tensors) links.push_back(tensor);
  const auto is_link = [&](Term link) { return std::ranges::contains(links, link); };
  std::vector<const Traits*> waiting;
  for (const Term fact : facts) waiting.push_back(&traits(fact));
  Terms connected;
  for (bool grew = true; grew;) {
    grew = false;
    for (std::size_t i = facts.size(); i-- > 0;) {
      const Traits* own = waiting[i];
      if (own == nullptr) continue;
      const bool closed = own->symbols.empty() && own->tensors.empty();
      if (!closed && std::ranges::none_of(own->symbols, is_link) &&
          std::ranges::none_of(own->tensors, is_link)) {
        continue;
      }
      for (const Term link : own->symbols) grew |= add_once(links, link);
      for (const Term link : own->tensors) grew |= add_once(links, link);
      connected.push_back(facts[i]);
      waiting[i] = nullptr;
    }
  }
  return connected;
}

Terms independent_groups(const Terms& facts) {
  Terms groups;
  Terms left = facts;
  while (!left.empty()) {
    const Terms group = connected_facts(left, left.back());
    groups.push_back(tensor::all_of(group));
    std::erase_if(left, [&](Term fact) { return std::ranges::contains(group, fact); });
  }
  return groups;
}

Context::Scope::Scope(Context& context, Term fact)
    : context_(context),
      facts_(context.facts_.size()),
      simplified_(std::exchange(context.simplified_, {})) {
  context.assume(fact);
}

Context::Scope::~Scope() {
  context_.facts_.resize(facts_);
  context_.simplified_ = std::move(simplified_);
}

Context::Context(Products products, QueryLog log) : products_(products), log_(std::move(log)) {}

void Context::assume(Term fact) {
  for (const Term part : conjuncts(fact)) add_once(facts_, part);
  if (!traits(fact).tensors.empty()) {
    for (const Term instance : instances(universals_, fact)) add_once(facts_, instance);
  }
  simplified_.clear();
}

void Context::assume(Universal universal) {
  if (universal.variables.empty() || traits(universal.holds).tensors.empty()) {
    assume(replace(universal.holds, universal.variables, Terms(universal.variables.size())));
  } else {
    universals_.push_back(std::move(universal));
  }
}

Term Context::fresh_index() {
  return tensor::dimension(fmt::format("{}{}", kIndexPrefix, variables_++));
}

Term Context::fresh_integer() {
  return tensor::variable(fmt::format("%x{}", variables_++), Sort::integer);
}

Terms Context::fresh_indices(std::size_t count) {
  Terms indices;
  while (indices.size() < count) indices.push_back(fresh_index());
  return indices;
}

bool Context::unsatisfiable(Term formula) {
  Deadline::check();
  if (++questions_ > kMostQuestions) throw TooHard("it splits into too many cases");
  const auto shows = [&](Products products) {
    if (solve(formula, products) != Answer::unsatisfiable) return false;
    if (log_) log_(formula, products);
    return true;
  };
  if (shows(Products::linearized)) return true;
  const bool has_reals = traits(formula).has_real && multiplies_reals(formula);
  return (has_reals && shows(Products::exact_reals)) ||
         (products_ == Products::exact && shows(products_));
}

bool Context::excludes(Term formula) {
  if (!traits(formula).tensors.empty()) {
    formula = formula && tensor::all_of(instances(universals_, formula));
  }
  Terms parts = connected_facts(facts_, formula);
  parts.push_back(formula);
  return unsatisfiable(tensor::all_of(parts));
}

bool Context::entails(Term goal) {
  return goal.is_true() || (multiplies_index(goal) && holds_at_extremes(goal)) || excludes(!goal);
}

bool Context::is_contradictory() {
  return std::ranges::any_of(independent_groups(facts_),
                             [this](Term group) { return unsatisfiable(group); });
}

Term Context::all_that_bears_on(Term formula) const {
  return tensor::all_of(facts_) && tensor::all_of(instances(universals_, formula));
}

Term Context::simplify(Term term) {
  if (term.kind() == TermKind::literal) return term;
  if (term.sort() == Sort::integer && !traits(term).has_choice) return term;
  if (const auto found = simplified_.find(term); found != simplified_.end()) return found->second;
  const Term result = rewrite(term);
  simplified_.emplace(term, result);
  return result;
}

Term Context::rewrite(Term term) {
  const Term rebuilt = map_args(term, [this](Term arg) { return simplify(arg); });
  if (rebuilt.sort() == Sort::boolean) return decide(rebuilt);
  if (rebuilt.kind() != term.kind()) return simplify(rebuilt);
  const auto args = rebuilt.args();
  switch (rebuilt.kind()) {
    case TermKind::floor_div:
      return divide(args[0], args[1]);
    case TermKind::modulo:
      return args[0] - args[1] * divide(args[0], args[1]);
    case TermKind::ite:
    case TermKind::min:
    case TermKind::max:
    case TermKind::broadcast:
      return choose(rebuilt);
    default:
      return rebuilt;
  }
}

Term Context::decide(Term condition) {
  if (condition.kind() == TermKind::literal) return condition;
  if (multiplies_index(condition) && holds_at_extremes(!condition)) return tensor::truth(false);
  if (entails(condition)) return tensor::truth(true);
  return excludes(condition) ? tensor::truth(false) : condition;
}

// The one argument that a choice always equals, if there is one.
Term Context::choose(Term term) {
  for (const Term arg : term.args()) {
    if (arg.sort() == Sort::integer && entails(equal(term, arg))) return arg;
  }
  return term;
}

Term Context::divide(Term dividend, Term divisor) {
  if (!entails(less(Term(0), divisor))) return floor_div(dividend, divisor);
  if (multiplies_index(dividend)) {
    for (const bool rounds : {false, true}) {
      const auto [whole, left] = long_division(dividend, divisor, rounds);
      if (holds_at_extremes(within(left, divisor))) return whole;
    }
  }
  if (entails(within(dividend, divisor))) return 0;
  const auto [quotient, rest] = long_division(dividend, divisor);
  if (quotient != 0 && entails(within(rest, divisor))) return quotient;
  if (rest.kind() == TermKind::floor_div && entails(less(Term(0), rest.args()[1]))) {
    return quotient + floor_div(rest.args()[0], rest.args()[1] * divisor);
  }
  // (a * f + b) / (f * g) is a / g where 0 <= b < f.
  if (const auto parts = integer_monomials(divisor); parts.size() == 1) {
    Terms factors = parts[0].factors;
    if (parts[0].coefficient > 1) factors.emplace_back(parts[0].coefficient);
    for (const Term factor : factors) {
      const auto [high, low] = long_division(rest, factor);
      if (high == 0 || !entails(within(low, factor))) continue;
      return quotient + divide(high, tensor::product(without(factors, {factor}).value_or(Terms{})));
    }
  }
  return quotient + floor_div(rest, divisor);
}

}  // namespace onnxsat::verify
