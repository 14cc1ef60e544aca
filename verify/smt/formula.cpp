#include "verify/smt/formula.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <unordered_map>
#include <unordered_set>

namespace onnxsat::verify {
namespace {

void merge_into(Terms& into, const Terms& more) {
  if (more.empty() || more == into) return;
  Terms merged;
  std::ranges::set_union(into, more, std::back_inserter(merged), tensor::TermOrder{});
  into = std::move(merged);
}

Traits own_traits(Term term) {
  Traits own;
  own.has_real = term.sort() == Sort::real;
  own.has_binder = is_binder(term);
  switch (term.kind()) {
    case TermKind::literal:
      own.has_non_finite = own.has_real && !std::isfinite(term.as_real().value_or(0));
      break;
    case TermKind::symbol:
      own.symbols = {term};
      break;
    case TermKind::read:
      own.tensors = {tensor::read(term.name(), term.sort(), {})};
      break;
    case TermKind::inverse:
      own.has_partial = true;
      break;
    case TermKind::apply:
      own.has_partial = term.name() == "sqrt" || term.name() == "log" || term.name() == "pow";
      break;
    case TermKind::ite:
    case TermKind::floor_div:
    case TermKind::modulo:
    case TermKind::broadcast:
      own.has_choice = true;
      break;
    case TermKind::min:
    case TermKind::max:
      own.has_choice = !own.has_real;
      break;
    default:
      break;
  }
  return own;
}

void visit_under(Term term, const Terms& bound, std::unordered_set<Term>& seen,
                 const std::function<bool(Term, const Terms&)>& enter) {
  if (!seen.insert(term).second || !enter(term, bound)) return;
  if (!is_binder(term)) {
    for (const Term arg : term.args()) visit_under(arg, bound, seen, enter);
    return;
  }
  const Binder binder = binder_of(term);
  for (const Term extent : binder.extents) visit_under(extent, bound, seen, enter);
  Terms inner = bound;
  inner.insert(inner.end(), binder.variables.begin(), binder.variables.end());
  visit_under(binder.guard, inner, seen, enter);
  visit_under(binder.body, inner, seen, enter);
}

}  // namespace

const Traits& traits(Term term) {
  thread_local std::unordered_map<const tensor::TermNode*, Traits> known;
  if (const auto found = known.find(term.node()); found != known.end()) return found->second;
  Traits all = own_traits(term);
  for (const Term arg : term.args()) {
    const Traits& part = traits(arg);
    merge_into(all.symbols, part.symbols);
    merge_into(all.tensors, part.tensors);
    all.has_real |= part.has_real;
    all.has_binder |= part.has_binder;
    all.has_choice |= part.has_choice;
    all.has_partial |= part.has_partial;
    all.has_non_finite |= part.has_non_finite;
  }
  if (is_binder(term)) {
    for (const Term variable : binder_of(term).variables) std::erase(all.symbols, variable);
  }
  return known.emplace(term.node(), std::move(all)).first->second;
}

bool is_binder(Term term) {
  return term.kind() == TermKind::sum || term.kind() == TermKind::maximum;
}

bool is_call(Term term, std::string_view function) {
  return term.kind() == TermKind::apply && term.name() == function;
}

bool mentions(Term term, Term symbol) {
  return std::ranges::contains(traits(term).symbols, symbol);
}

bool mentions_any(Term term, const Terms& symbols) {
  if (symbols.empty()) return false;
  const Terms& own = traits(term).symbols;
  return std::ranges::find_first_of(own, symbols) != own.end();
}

Terms conjuncts(Term condition) {
  if (condition.is_true()) return {};
  if (condition.kind() != TermKind::conjunction) return {condition};
  return {condition.args().begin(), condition.args().end()};
}

Term implies(Term premise, Term conclusion) { return !premise || conclusion; }

Term within(Term index, Term extent) { return at_most(Term(0), index) && less(index, extent); }

Term within(const Terms& index, const Terms& extents) {
  Terms parts;
  for (std::size_t i = 0; i < index.size(); ++i) parts.push_back(within(index[i], extents[i]));
  return tensor::all_of(parts);
}

Term replace(Term term, const Terms& from, const Terms& to) {
  if (!mentions_any(term, from)) return term;
  return substitute(term, [&](Term part) -> std::optional<Term> {
    if (part.kind() != TermKind::symbol) return std::nullopt;
    const auto found = std::ranges::find(from, part);
    if (found == from.end()) return std::nullopt;
    return to[found - from.begin()];
  });
}

Term map_args(Term term, const std::function<Term(Term)>& change) {
  Terms args;
  for (const Term arg : term.args()) args.push_back(change(arg));
  return std::ranges::equal(args, term.args()) ? term : with_args(term, std::move(args));
}

bool add_once(Terms& terms, Term term) {
  if (std::ranges::contains(terms, term)) return false;
  terms.push_back(term);
  return true;
}

Binder binder_of(Term term) {
  const auto args = term.args();
  const bool guarded = term.kind() == TermKind::maximum;
  Binder binder{args[0], guarded ? args[1] : tensor::truth(true), {}, {}};
  for (std::size_t i = guarded ? 2 : 1; i + 1 < args.size(); i += 2) {
    binder.variables.push_back(args[i]);
    binder.extents.push_back(args[i + 1]);
  }
  return binder;
}

void visit(Term term, const std::function<bool(Term)>& enter) {
  visit_scoped(term, [&](Term part, const Terms&) { return enter(part) && !is_binder(part); });
}

void visit_scoped(Term term, const std::function<bool(Term, const Terms&)>& enter) {
  std::unordered_set<Term> seen;
  visit_under(term, {}, seen, enter);
}

std::vector<IntegerMonomial> integer_monomials(Term term) {
  const std::span<const Term> parts =
      term.kind() == TermKind::add ? term.args() : std::span(&term, 1);
  std::vector<IntegerMonomial> monomials;
  for (const Term& part : parts) {
    IntegerMonomial& monomial = monomials.emplace_back();
    for (const Term factor :
         part.kind() == TermKind::multiply ? part.args() : std::span(&part, 1)) {
      const auto number = factor.as_integer();
      if (number && monomial.coefficient == 1) {
        monomial.coefficient = *number;
      } else {
        monomial.factors.push_back(factor);
      }
    }
  }
  return monomials;
}

std::optional<Terms> without(Terms factors, const Terms& divisor) {
  for (const Term factor : divisor) {
    const auto found = std::ranges::find(factors, factor);
    if (found == factors.end()) return std::nullopt;
    factors.erase(found);
  }
  return factors;
}

std::optional<Linear> linear_in(Term term, Term variable) {
  if (term.sort() != Sort::integer || !mentions(term, variable)) return std::nullopt;
  Linear linear;
  for (const IntegerMonomial& monomial : integer_monomials(term)) {
    const auto others = without(monomial.factors, {variable});
    const Term part = monomial.coefficient * tensor::product(others.value_or(monomial.factors));
    if (mentions(part, variable)) return std::nullopt;
    Term& total = others ? linear.coefficient : linear.rest;
    total = total + part;
  }
  return linear;
}

std::optional<Term> solve_for(Term variable, Term term, Term target) {
  const auto linear = linear_in(term, variable);
  if (!linear || (linear->coefficient != 1 && linear->coefficient != -1)) return std::nullopt;
  return (target - linear->rest) * linear->coefficient;
}

std::optional<Term> slack_of(Term condition) {
  if (condition.kind() == TermKind::negation) {
    const auto opposite = slack_of(condition.args()[0]);
    return opposite ? std::optional(-*opposite - 1) : std::nullopt;
  }
  if (condition.kind() != TermKind::at_most || condition.args()[0].sort() != Sort::integer) {
    return std::nullopt;
  }
  return condition.args()[1] - condition.args()[0];
}

}  // namespace onnxsat::verify
