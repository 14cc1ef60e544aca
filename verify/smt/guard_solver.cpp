#include "verify/smt/guard_solver.h"

#include <algorithm>
#include <unordered_set>

#include "verify/smt/solver.h"

namespace onnxsat::verify {
namespace {

// A model has thousands of facts. Those nearest to the guard are used.
constexpr std::size_t kMostFacts = 80;

bool is_linear(Term formula) {
  bool linear = true;
  visit(formula, [&](Term part) {
    const bool divides = part.kind() == TermKind::floor_div || part.kind() == TermKind::modulo;
    if (divides && !part.args()[1].as_integer()) linear = false;
    if (part.kind() == TermKind::multiply && integer_monomials(part)[0].factors.size() > 1)
      linear = false;
    return linear;
  });
  return linear;
}

}  // namespace

rules::GuardAnswer GuardSolver::entails(std::span<const Term> facts, Term guard) {
  if (!std::ranges::equal(facts, facts_)) learn(facts);
  if (const auto known = answers_.find(guard); known != answers_.end()) return known->second;
  return answers_[guard] = decide(guard);
}

void GuardSolver::learn(std::span<const Term> facts) {
  facts_.assign(facts.begin(), facts.end());
  facts_by_symbol_.clear();
  answers_.clear();
  for (const Term fact : facts_) {
    for (const Term symbol : traits(fact).symbols) facts_by_symbol_[symbol].push_back(fact);
  }
}

rules::GuardAnswer GuardSolver::decide(Term guard) const {
  Terms symbols = traits(guard).symbols;
  Terms doubt = {!guard};
  std::unordered_set<Term> taken;
  for (std::size_t i = 0; i < symbols.size() && doubt.size() <= kMostFacts; ++i) {
    const auto near = facts_by_symbol_.find(symbols[i]);
    if (near == facts_by_symbol_.end()) continue;
    for (const Term fact : near->second) {
      if (doubt.size() > kMostFacts || !taken.insert(fact).second) continue;
      doubt.push_back(fact);
      for (const Term symbol : traits(fact).symbols) add_once(symbols, symbol);
    }
  }
  const Term formula = tensor::all_of(doubt);
  if (solve(formula, Products::linearized) == Answer::unsatisfiable) return {true};
  if (!is_linear(formula) && solve(formula, Products::exact) == Answer::unsatisfiable)
    return {true};
  rules::GuardAnswer answer;
  if (!find_breaking_sizes_ || doubt.size() > kMostFacts) return answer;
  Terms not_empty;
  for (const Term symbol : symbols_of(guard)) {
    if (symbol.sort() == Sort::integer) not_empty.push_back(at_most(1, symbol));
  }
  const auto values = find_values(formula, not_empty);
  for (const Term symbol : symbols_of(guard)) {
    if (!values || !values->contains(symbol) || symbol.sort() != Sort::integer) continue;
    answer.breaking_sizes.emplace_back(symbol, std::get<std::int64_t>(values->at(symbol)));
  }
  return answer;
}

}  // namespace onnxsat::verify
