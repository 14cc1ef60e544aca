// A flat position such as (n * H + h) * W + w rises with each index, so it is largest where each
// is. That turns a nonlinear question about indices into one about sizes, in which most cancels.

#include <algorithm>

#include "verify/smt/context.h"

namespace onnxsat::verify {
namespace {

std::optional<Linear> linear_in_atom(Term term, Term atom) {
  Linear linear;
  for (const auto& [coefficient, factors] : integer_monomials(term)) {
    const auto others = without(factors, {atom});
    if (others && std::ranges::contains(*others, atom)) return std::nullopt;
    Term& total = others ? linear.coefficient : linear.rest;
    total = total + coefficient * tensor::product(others.value_or(factors));
  }
  return linear;
}

std::optional<Term> first_indexed_atom(Term term) {
  for (const IntegerMonomial& monomial : integer_monomials(term)) {
    const auto atom = std::ranges::find_if(monomial.factors, Context::mentions_index);
    if (atom != monomial.factors.end()) return *atom;
  }
  return std::nullopt;
}

}  // namespace

bool Context::mentions_index(Term term) {
  return std::ranges::any_of(traits(term).symbols,
                             [](Term symbol) { return symbol.name().starts_with(kIndexPrefix); });
}

bool Context::multiplies_index(Term term) {
  bool found = false;
  visit(term, [&](Term part) {
    if (part.kind() == TermKind::multiply && part.sort() == Sort::integer)
      found |= integer_monomials(part)[0].factors.size() > 1;
    return !found;
  });
  return found && mentions_index(term);
}

std::optional<Term> Context::extreme_of_atom(Term atom, bool highest) {
  if (atom.kind() == TermKind::symbol) {
    if (!highest) return Term(0);
    for (const Term fact : facts_) {
      const auto slack = mentions(fact, atom) ? slack_of(fact) : std::nullopt;
      const auto linear = slack ? linear_in(*slack, atom) : std::nullopt;
      if (linear && linear->coefficient == -1 && !mentions_index(linear->rest)) return linear->rest;
    }
    return std::nullopt;
  }
  if (atom.kind() != TermKind::floor_div && atom.kind() != TermKind::modulo) return std::nullopt;
  const Term divisor = atom.args()[1];
  if (mentions_index(divisor) || !entails(less(Term(0), divisor))) return std::nullopt;
  if (atom.kind() == TermKind::modulo) return highest ? divisor - 1 : Term(0);
  return extreme_of(atom.args()[0], highest).transform([&](Term dividend) {
    return floor_div_nonzero(dividend, divisor);
  });
}

std::optional<Term> Context::extreme_of(Term term, bool highest) {
  while (const auto atom = first_indexed_atom(term)) {
    const auto linear = linear_in_atom(term, *atom);
    if (!linear) return std::nullopt;
    const auto is_at_least_zero = [&](Term factor) {
      return factor.bounds().least >= 0 ||
             (factor.bounds().greatest > 0 && holds_at_extremes(at_most(Term(0), factor)));
    };
    const bool rises = is_at_least_zero(linear->coefficient);
    if (!rises && !is_at_least_zero(-linear->coefficient)) return std::nullopt;
    const auto end = extreme_of_atom(*atom, rises == highest);
    if (!end) return std::nullopt;
    term = linear->coefficient * *end + linear->rest;
  }
  return term;
}

bool Context::holds_at_extremes(Term condition) {
  return std::ranges::all_of(conjuncts(condition), [&](Term part) {
    const auto slack = slack_of(part);
    const auto least = slack ? extreme_of(*slack, false) : std::nullopt;
    if (!least) return false;
    const Term enough = at_most(Term(0), *least);
    return enough.is_true() || (!enough.is_false() && excludes(!enough));
  });
}

}  // namespace onnxsat::verify
