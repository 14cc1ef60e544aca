// Z3 knows nothing of sums over symbolic ranges, so they are brought into a form in which equal
// ones look alike. A formula is multiplied out into summands, each a sum of a guarded product.
// Then each summand is closed: a variable with one value is substituted, one that only guards use
// is counted, factors that use none move outside, and what is left falls into independent sums.
//
//   s * sum_k (ite(k < n, a[k], 0) + b) * w[k]
//     ==>  s * sum_k [k < n] a[k] w[k]  +  s * b * sum_k w[k]
//
// Each step keeps the value whatever is guessed; whatever it needs to know of sizes, it asks Z3.

#include "verify/algebra/normal_form.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace onnxsat::verify {
namespace {

using tensor::all_of;
using tensor::real;

constexpr std::int64_t kLargestPower = 4;
constexpr std::int64_t kShortSum = 8;

Polynomial single(Term factor) { return {Summand{.factors = {factor}}}; }

Polynomial constant(Rational value) {
  return value.numerator == 0 ? Polynomial{} : Polynomial{Summand{.coefficient = value}};
}

Polynomial expand_literal(Term literal) {
  const double value = to_real(literal).as_real().value_or(NAN);
  if (const auto fraction = Rational::of(value)) return constant(*fraction);
  return value < 0 ? constant({-1}) * single(real(-value)) : single(to_real(literal));
}

Term inverted(Term factor) {
  return factor.kind() == TermKind::inverse ? factor.args()[0] : inverse(factor);
}

// A power of quarters is a product of square roots, wherever either is defined.
std::optional<Term> as_roots(Term term) {
  const double quarters = is_call(term, "pow") ? 4 * term.args()[1].as_real().value_or(0) : 0;
  if (quarters != 1 && quarters != 3 && quarters != 6) return std::nullopt;
  const Term root = tensor::apply("sqrt", Sort::real, {term.args()[0]});
  if (quarters == 6) return term.args()[0] * root;
  return tensor::apply("sqrt", Sort::real, {root}) * (quarters == 3 ? root : real(1));
}

bool holds_data(Term term) { return !traits(term).tensors.empty() || traits(term).has_binder; }

// What the guards and the range say of one variable: least <= it < end.
struct Bounds {
  Term least;
  Term end;
  // Whether they say nothing else of it.
  bool complete = true;
  std::optional<Term> only_value;
};

Bounds bounds_of(const Summand& summand, std::size_t position) {
  const Term variable = summand.variables[position];
  Bounds bounds{0, summand.extents[position]};
  for (const Term guard : summand.guards) {
    if (!mentions(guard, variable)) continue;
    if (guard.kind() == TermKind::equal) {
      const auto value = solve_for(variable, guard.args()[0] - guard.args()[1], 0);
      if (value) bounds.only_value = value;
    }
    const auto slack = slack_of(guard);
    const auto linear = slack ? linear_in(*slack, variable) : std::nullopt;
    if (linear && linear->coefficient == 1) {
      bounds.least = max(bounds.least, -linear->rest);
    } else if (linear && linear->coefficient == -1) {
      bounds.end = min(bounds.end, linear->rest + 1);
    } else {
      bounds.complete = false;
    }
  }
  return bounds;
}

Summand without_variable(Summand summand, std::size_t position) {
  summand.variables.erase(summand.variables.begin() + static_cast<std::ptrdiff_t>(position));
  summand.extents.erase(summand.extents.begin() + static_cast<std::ptrdiff_t>(position));
  return summand;
}

Summand substituted(Summand summand, Term variable, Term value) {
  for (Term& factor : summand.factors) factor = replace(factor, {variable}, {value});
  for (Term& guard : summand.guards) guard = replace(guard, {variable}, {value});
  return summand;
}

bool any_mentions(const Terms& terms, Term variable) {
  return std::ranges::any_of(terms, [&](Term term) { return mentions(term, variable); });
}

// Moves the terms that use one of the variables out of `terms`.
Terms take_dependent(Terms& terms, const Terms& variables) {
  const auto is_free = [&](Term term) { return !mentions_any(term, variables); };
  const auto dependent = std::ranges::stable_partition(terms, is_free);
  Terms taken(dependent.begin(), dependent.end());
  terms.erase(dependent.begin(), dependent.end());
  return taken;
}

// Moves the last variable, and all that is tied to it, into a summand of its own.
Summand take_group(Summand& summand) {
  Summand group;
  for (std::size_t i = summand.variables.size(); i-- > 0;) {
    const Term variable = summand.variables[i];
    if (!group.variables.empty() && !any_mentions(group.factors, variable) &&
        !any_mentions(group.guards, variable)) {
      continue;
    }
    group.variables.push_back(variable);
    group.extents.push_back(summand.extents[i]);
    std::ranges::copy(take_dependent(summand.factors, {variable}),
                      std::back_inserter(group.factors));
    std::ranges::copy(take_dependent(summand.guards, {variable}), std::back_inserter(group.guards));
    summand = without_variable(std::move(summand), i);
    i = summand.variables.size();
  }
  return group;
}

// The variables are bound in the order of their first use.
Term sum_of(const Summand& group) {
  Terms variables;
  for (const Use& use : uses_in(group)) {
    for (const Term variable : group.variables) {
      if (mentions(use.index, variable)) add_once(variables, variable);
    }
  }
  for (const Term variable : group.variables) add_once(variables, variable);
  Terms extents;
  for (const Term variable : variables) {
    extents.push_back(replace(variable, group.variables, group.extents));
  }
  const Term body = ite(all_of(group.guards), group.product(), real(0));
  return tensor::sum(extents, [&](const Terms& at) { return replace(body, variables, at); });
}

}  // namespace

std::optional<Term> first_case(Term term) {
  std::optional<Term> found;
  visit_scoped(term, [&](Term part, const Terms& bound) {
    const bool is_index = part.sort() == Sort::integer && !holds_data(part);
    if (found || is_index || !traits(part).has_choice || part.kind() == TermKind::read)
      return false;
    if (part.kind() == TermKind::ite) {
      const Term condition = part.args()[0];
      if (traits(condition).is_discrete() && !mentions_any(condition, bound)) found = condition;
    }
    return !found;
  });
  return found;
}

Term in_case(Term term, Term condition, bool holds) {
  return substitute(term, [&](Term part) -> std::optional<Term> {
    if (part == condition) return tensor::truth(holds);
    return traits(part).has_choice || part.sort() == Sort::boolean ? std::nullopt
                                                                   : std::optional(part);
  });
}

std::vector<Use> uses_in(const Summand& summand) {
  std::vector<Use> uses;
  for (const Term factor : summand.factors) {
    visit_scoped(factor, [&](Term part, const Terms& bound) {
      for (std::size_t axis = 0; part.kind() == TermKind::read && axis < part.args().size();
           ++axis) {
        const Term index = part.args()[axis];
        if (!mentions_any(index, bound)) uses.emplace_back(part.name(), axis, index);
      }
      return !traits(part).tensors.empty();
    });
  }
  std::ranges::stable_sort(uses, {}, [](const Use& use) { return std::tie(use.tensor, use.axis); });
  return uses;
}

Term Normalizer::normalize(Term term) {
  if (traits(term).is_discrete()) return context_.simplify(term);
  if (term.sort() == Sort::real) return term_of(polynomial(term));
  if (is_binder(term)) return term;
  return map_args(term, [this](Term arg) { return normalize(arg); });
}

Polynomial Normalizer::polynomial(Term term) {
  const Context::Names names(context_);
  Polynomial closed;
  for (Summand& summand : expand(term)) append(closed, close(std::move(summand)));
  return collect(std::move(closed));
}

Polynomial Normalizer::expand(Term term) {
  Deadline::check();
  const auto args = term.args();
  Polynomial result;
  switch (term.kind()) {
    case TermKind::literal:
      if (const auto near = nearness_ != nullptr ? nearness_->fraction(term) : std::nullopt)
        return constant(*near);
      return expand_literal(term);
    case TermKind::add:
      for (const Term arg : args) append(result, expand(arg));
      return result;
    case TermKind::multiply:
      result = constant({});
      for (const Term arg : args) result = result * expand(arg);
      return result;
    case TermKind::sum:
      return expand_sum(args[0], args[1], args[2]);
    case TermKind::to_real:
      // A sum of sizes stays whole, so that it can cancel against its inverse.
      if (holds_data(args[0])) return expand(args[0]);
      if (const Term size = context_.simplify(args[0]); size.kind() != TermKind::add) {
        return expand(size);
      } else {
        return single(to_real(size));
      }
    case TermKind::ite:
      if (traits(args[0]).is_discrete()) return expand_cases(term, args[0]);
      break;
    default:
      break;
  }
  const auto condition = first_case(term);
  return condition ? expand_cases(term, *condition) : expand_atom(term);
}

Polynomial Normalizer::expand_cases(Term term, Term condition) {
  const Term open = context_.simplify(condition);
  if (open.kind() == TermKind::literal) return expand(in_case(term, condition, open.is_true()));
  Polynomial result;
  for (const bool holds : {true, false}) {
    const Term branch = in_case(term, condition, holds);
    if (branch == real(0)) continue;
    const Term guard = holds ? open : !open;
    const Context::Scope scope(context_, guard);
    append(result, Polynomial{Summand{.guards = conjuncts(guard)}} * expand(branch));
  }
  return result;
}

// A size by which the body divides the variable, and which divides its extent.
std::optional<Term> Normalizer::block_size(Term body, Term variable, Term extent) {
  std::optional<Term> found;
  visit_scoped(body, [&](Term part, const Terms& bound) {
    if (found || !traits(part).has_choice || !mentions(part, variable)) return false;
    if (part.kind() != TermKind::floor_div && part.kind() != TermKind::modulo) return true;
    const Term size = part.args()[1];
    const auto linear = linear_in(part.args()[0], variable);
    if (!linear || linear->coefficient != 1 || mentions_any(part, bound) || size == extent ||
        mentions(size, variable) || size.bounds().least < 0) {
      return true;
    }
    const Context::Scope scope(context_, less(variable, extent));
    const Term blocks = context_.simplify(floor_div(extent, size));
    if (blocks * size == extent && blocks != 1 && blocks.bounds().least >= 0) found = size;
    return true;
  });
  return found;
}

Polynomial Normalizer::expand_sum(Term body, Term variable, Term extent) {
  extent = context_.simplify(extent);
  Polynomial result;
  if (const auto count = extent.as_integer(); count && *count <= (spell_out_ ? kShortSum : 1)) {
    for (std::int64_t k = 0; k < *count; ++k)
      append(result, expand(replace(body, {variable}, {k})));
    return result;
  }
  const Term index = context_.fresh_index();
  body = replace(body, {variable}, {index});
  if (const auto size = block_size(body, index, extent)) {
    // The sum over k < A*B is the sum over a < A and b < B, with k = a*B + b.
    const Term blocks = [&] {
      const Context::Scope scope(context_, less(index, extent));
      return context_.simplify(floor_div(extent, *size));
    }();
    const Term within_block = context_.fresh_index();
    const Context::Scope scope(context_, less(within_block, *size));
    const Term inner = replace(body, {index}, {index * *size + within_block});
    const Term simpler = [&] {
      const Context::Scope in_range(context_, less(index, blocks));
      return normalize(inner);
    }();
    return expand_sum(
        tensor::sum({*size}, [&](const Terms& at) { return replace(simpler, {within_block}, at); }),
        index, blocks);
  }
  const Context::Scope scope(context_, less(index, extent));
  return Polynomial{Summand{.variables = {index}, .extents = {extent}}} * expand(body);
}

Polynomial Normalizer::expand_atom(Term term) {
  if (term.kind() == TermKind::inverse) return expand_inverse(term.args()[0]);
  if (is_call(term, "exp")) return expand_exp(term.args()[0]);
  if (is_call(term, "log")) return expand_log(term.args()[0]);
  if (const auto roots = as_roots(term)) return expand(*roots);
  if (spell_out_ && is_call(term, "tanh")) {
    return expand(1 - real(2) / (tensor::apply("exp", Sort::real, {2 * term.args()[0]}) + 1));
  }
  const Term atom = term.kind() == TermKind::maximum
                        ? normalize_maximum(term)
                        : map_args(term, [this](Term arg) { return normalize(arg); });
  if (atom.kind() != term.kind()) return expand(atom);
  if (!traits(atom).is_discrete()) return single(to_real(atom));
  const Term simpler = context_.simplify(atom);
  return simpler.kind() == TermKind::literal ? expand(simpler) : single(to_real(simpler));
}

Polynomial Normalizer::expand_inverse(Term term) {
  Polynomial parts = polynomial(term);
  if (parts.empty()) return {};
  Summand result{.coefficient = parts[0].coefficient.inverse()};
  if (parts.size() == 1) {
    result.guards = parts[0].guards;
    std::ranges::transform(parts[0].factors, std::back_inserter(result.factors), inverted);
    return {result};
  }
  for (const Term factor : Terms(parts[0].factors)) {
    const auto has_it = [&](const Summand& part) {
      return std::ranges::contains(part.factors, factor);
    };
    if (!std::ranges::all_of(parts, has_it)) continue;
    for (Summand& part : parts) part.factors.erase(std::ranges::find(part.factors, factor));
    result.factors.push_back(inverted(factor));
  }
  // Which summand comes first depends on the spelling, so scaling by it would tell equals apart.
  result.coefficient = {};
  result.factors.push_back(inverse(term_of(parts)));
  return {result};
}

// exp(2*a - b) is exp(a) * exp(a) / exp(b).
Polynomial Normalizer::expand_exp(Term term) {
  const auto exp = [](Term x) { return tensor::apply("exp", Sort::real, {x}); };
  const Polynomial parts = polynomial(term);
  const auto has_sum = [](const Summand& part) {
    return std::ranges::contains(part.factors, TermKind::sum, &Term::kind);
  };
  Summand result;
  // One sum may equal several on the other side, so those stay together.
  Polynomial sums;
  for (Summand part : parts) {
    if (has_sum(part) && !spell_out_) {
      sums.push_back(std::move(part));
      continue;
    }
    const bool negative = part.coefficient.numerator < 0;
    std::int64_t power = std::abs(part.coefficient.numerator);
    if (power > kLargestPower) power = 1;
    part.coefficient.numerator /= negative ? -power : power;
    const Term exponent = term_of({part});
    const bool undoes_log = is_call(exponent, "log") && is_positive(exponent.args()[0]);
    const Term base = undoes_log ? exponent.args()[0] : exp(exponent);
    result.factors.insert(result.factors.end(), power, negative ? inverse(base) : base);
  }
  if (!sums.empty()) result.factors.push_back(exp(term_of(sums)));
  return {result};
}

bool Normalizer::is_positive(Term term) {
  const auto args = term.args();
  if (term.kind() == TermKind::sum)
    return is_positive(args[0]) && context_.entails(at_most(1, args[2]));
  if (term.kind() != TermKind::multiply && term.kind() != TermKind::inverse &&
      term.kind() != TermKind::add) {
    return is_call(term, "exp") || (term.as_real() > 0.0 && !traits(term).has_non_finite);
  }
  return std::ranges::all_of(args, [this](Term arg) { return is_positive(arg); });
}

// log(exp(a) / b) is a - log(b), if b is positive.
Polynomial Normalizer::expand_log(Term term) {
  const auto log = [](Term x) { return single(tensor::apply("log", Sort::real, {x})); };
  const Term normal = normalize(term);
  if (!is_positive(normal)) return log(normal);
  Polynomial result;
  for (const Term factor :
       normal.kind() == TermKind::multiply ? normal.args() : std::span(&normal, 1)) {
    const bool divides = factor.kind() == TermKind::inverse;
    const Term x = divides ? factor.args()[0] : factor;
    append(result,
           constant({divides ? -1 : 1}) * (is_call(x, "exp") ? expand(x.args()[0]) : log(x)));
  }
  return result;
}

Term Normalizer::normalize_maximum(Term term) {
  const Context::Names names(context_);
  Binder binder = binder_of(term);
  for (Term& extent : binder.extents) extent = context_.simplify(extent);
  const Terms index = context_.fresh_indices(binder.variables.size());
  Term guard;
  Term body;
  {
    const Context::Scope in_range(context_, within(index, binder.extents));
    guard = normalize(replace(binder.guard, binder.variables, index));
    const Context::Scope guarded(context_, guard);
    body = normalize(replace(binder.body, binder.variables, index));
  }
  return tensor::maximum(binder.extents, [&](const Terms& at) {
    return tensor::GuardedCell{replace(guard, index, at), replace(body, index, at)};
  });
}

Polynomial Normalizer::close(Summand summand) {
  if (summand.variables.empty() && summand.guards.empty()) {
    cancel_inverses(summand);
    return {summand};
  }
  const Term active = summand.in_range() && all_of(summand.guards);
  if (context_.excludes(active)) return {};
  auto simpler = eliminate_variable(summand);
  if (!simpler) simpler = merge_variables(summand);
  if (simpler) {
    Polynomial closed;
    for (Summand& part : *simpler) append(closed, close(std::move(part)));
    return closed;
  }
  const Context::Scope scope(context_, active);
  cancel_inverses(summand);
  Terms sums;
  while (!summand.variables.empty()) sums.push_back(sum_of(take_group(summand)));
  std::ranges::copy(sums, std::back_inserter(summand.factors));
  return {summand};
}

// Expands a summand's guards and factors again, after a substitution.
Polynomial Normalizer::reexpand(Summand summand) {
  const Term body = ite(all_of(summand.guards), summand.product(), real(0));
  const Context::Scope scope(context_, summand.in_range());
  const Summand ranges{.variables = std::move(summand.variables),
                       .extents = std::move(summand.extents)};
  return Polynomial{ranges} * expand(body);
}

std::optional<Polynomial> Normalizer::eliminate_variable(const Summand& summand) {
  for (std::size_t i = 0; i < summand.variables.size(); ++i) {
    const Term variable = summand.variables[i];
    Bounds bounds = bounds_of(summand, i);
    Summand rest = without_variable(summand, i);
    const Term count = max(0, bounds.end - bounds.least);
    if (bounds.complete && !any_mentions(summand.factors, variable) &&
        !mentions_any(count, summand.variables)) {
      take_dependent(rest.guards, {variable});
      rest.factors.push_back(to_real(count));
      return reexpand(std::move(rest));
    }
    if (!bounds.only_value) {
      const Context::Scope scope(context_, summand.in_range() && all_of(summand.guards));
      if (!context_.entails(at_most(count, 1))) continue;
      bounds.only_value = context_.simplify(bounds.least);
    }
    rest = substituted(std::move(rest), variable, *bounds.only_value);
    rest.guards.push_back(within(*bounds.only_value, summand.extents[i]));
    return reexpand(std::move(rest));
  }
  return std::nullopt;
}

// Variables a < A and b < B that occur only as a*B + b are one, below A*B.
std::optional<Polynomial> Normalizer::merge_variables(const Summand& summand) {
  if (summand.variables.size() < 2) return std::nullopt;
  const std::vector<Use> uses = uses_in(summand);
  for (std::size_t high = 0; high < summand.variables.size(); ++high) {
    for (std::size_t low = 0; low < summand.variables.size(); ++low) {
      const Term a = summand.variables[high];
      const Term b = summand.variables[low];
      const auto uses_both = [&](const Use& use) {
        return mentions(use.index, a) && mentions(use.index, b);
      };
      if (high == low || std::ranges::none_of(uses, uses_both)) continue;
      const Term whole = context_.fresh_integer();
      Summand merged = substituted(summand, b, whole - a * summand.extents[low]);
      if (any_mentions(merged.factors, a) || any_mentions(merged.guards, a)) continue;
      merged = substituted(std::move(merged), whole, b);
      merged.extents[low] = max(0, summand.extents[high]) * summand.extents[low];
      return reexpand(without_variable(std::move(merged), high));
    }
  }
  return std::nullopt;
}

void Normalizer::cancel_inverses(Summand& summand) {
  for (const Term factor : Terms(summand.factors)) {
    if (factor.kind() != TermKind::inverse) continue;
    const Term x = factor.args()[0];
    const auto rest = without(summand.factors, {factor, x});
    if (!rest) continue;
    const bool is_size = x.kind() == TermKind::to_real && traits(x.args()[0]).is_discrete();
    if (is_call(x, "exp") || x.as_real().value_or(0) != 0 ||
        (x.kind() == TermKind::symbol && context_.excludes(equal(x, real(0)))) ||
        (is_size && context_.excludes(equal(x.args()[0], 0)))) {
      summand.factors = *rest;
    }
  }
}

}  // namespace onnxsat::verify
