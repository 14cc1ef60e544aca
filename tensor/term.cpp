// The constructors of real and boolean terms and of binders, and substitution.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "tensor/term_node.h"

namespace onnxsat::tensor {
namespace {

// Larger branches are not searched for a condition that makes no difference.
constexpr int kSmallTerm = 40;

bool any_real(std::span<const Term> terms) {
  return std::ranges::any_of(terms, [](Term term) { return term.sort() == Sort::real; });
}

Terms flattened(std::span<const Term> terms, TermKind kind, Term (*prepare)(Term)) {
  Terms result;
  for (const Term given : terms) {
    const Term term = prepare(given);
    const auto parts = term.kind() == kind ? term.args() : std::span(&term, 1);
    result.insert(result.end(), parts.begin(), parts.end());
  }
  std::ranges::sort(result, TermOrder());
  return result;
}

std::optional<double> exactly(TermKind kind, double a, double b) {
  const double result = kind == TermKind::add ? a + b : a * b;
  if (!std::isfinite(result)) return std::nullopt;
  const bool exact =
      kind == TermKind::add
          ? result - a == b && result - b == a
          : a == 0 || b == 0 || (std::abs(result) > 1e-200 && std::fma(a, b, -result) == 0);
  return exact ? std::optional(result) : std::nullopt;
}

Term real_chain(TermKind kind, std::span<const Term> terms) {
  const double neutral = kind == TermKind::add ? 0 : 1;
  double constant = neutral;
  Terms rest;
  for (const Term term : flattened(terms, kind, to_real)) {
    const auto value = term.as_real();
    if (const auto folded = value ? exactly(kind, constant, *value) : std::nullopt) {
      constant = *folded;
    } else {
      rest.push_back(term);
    }
  }
  if (constant != neutral || rest.empty()) rest.insert(rest.begin(), real(constant));
  return rest.size() == 1 ? rest[0] : intern(kind, Sort::real, std::move(rest));
}

Term logical_chain(TermKind kind, std::span<const Term> terms) {
  const Term neutral = truth(kind == TermKind::conjunction);
  const Term decisive = truth(kind != TermKind::conjunction);
  Terms parts = flattened(terms, kind, [](Term term) { return term; });
  parts.erase(std::ranges::unique(parts).begin(), parts.end());
  std::erase(parts, neutral);
  for (const Term part : parts) {
    const bool opposed =
        part.kind() == TermKind::negation && std::ranges::contains(parts, part.args()[0]);
    if (part == decisive || opposed) return decisive;
  }
  if (parts.empty()) return neutral;
  return parts.size() == 1 ? parts[0] : intern(kind, Sort::boolean, std::move(parts));
}

Term extreme(TermKind kind, Term a, Term b) {
  if (any_real({{a, b}})) {
    a = to_real(a);
    b = to_real(b);
    const double neutral = kind == TermKind::min ? INFINITY : -INFINITY;
    if (a.as_real() == neutral) return b;
    if (b.as_real() == neutral) return a;
  }
  if (a == b || at_most(a, b).is_true()) return kind == TermKind::min ? a : b;
  if (at_most(b, a).is_true()) return kind == TermKind::min ? b : a;
  if (a.kind() == kind && std::ranges::contains(a.args(), b)) return a;
  if (b.kind() == kind && std::ranges::contains(b.args(), a)) return b;
  return intern(kind, a.sort(), TermOrder()(b, a) ? Terms{b, a} : Terms{a, b});
}

// Stand-ins for bound variables while a body is built; its height names the real ones.
class OpenBinder {
 public:
  explicit OpenBinder(const Terms& extents) {
    for (const Term extent : extents) {
      const Term stand_in = dimension(fmt::format("%open{}", open_count++));
      variables.push_back(extent == Term(1) ? Term(0) : stand_in);
    }
  }
  OpenBinder(const OpenBinder&) = delete;
  OpenBinder& operator=(const OpenBinder&) = delete;
  ~OpenBinder() { open_count -= variables.size(); }

  Terms variables;

 private:
  static inline thread_local std::size_t open_count = 0;
};

Term zero_of(Sort sort) { return sort == Sort::real ? real(0) : Term(0); }

Term closed_sum(Term body, Term variable, Term extent) {
  if (extent == Term(0) || body == zero_of(body.sort())) return zero_of(body.sort());
  if (extent == Term(1)) return substitute(body, variable, 0);
  return intern(TermKind::sum, body.sort(), {body, variable, extent});
}

bool is_binder(Term term) {
  return term.kind() == TermKind::sum || term.kind() == TermKind::maximum;
}

// Where a binder's variables start among its arguments. Each is followed by its extent.
std::size_t first_variable(Term binder) { return binder.kind() == TermKind::sum ? 1 : 2; }

Terms bound_variables(Term binder) {
  Terms variables;
  for (std::size_t i = first_variable(binder); i < binder.args().size(); i += 2) {
    variables.push_back(binder.args()[i]);
  }
  return variables;
}

class Substitution {
 public:
  using Replacement = std::function<std::optional<Term>(Term)>;
  explicit Substitution(const Replacement& replacement) : replacement_(replacement) {}

  Term operator()(Term term) {
    if (term.args().empty()) return replacement_(term).value_or(term);
    if (const auto known = done_.find(term); known != done_.end()) return known->second;
    const auto replaced = replacement_(term);
    const Term result = replaced ? *replaced : in_arguments(term);
    done_.emplace(term, result);
    return result;
  }

 private:
  Term in_arguments(Term term) {
    Terms args(term.args().begin(), term.args().end());
    if (is_binder(term)) {
      const Terms bound = bound_variables(term);
      const Replacement outside = [&](Term part) {
        return std::ranges::contains(bound, part) ? std::nullopt : replacement_(part);
      };
      Substitution inner(outside);
      const std::size_t first = first_variable(term);
      for (std::size_t i = 0; i < first; ++i) args[i] = inner(args[i]);
      for (std::size_t i = first + 1; i < args.size(); i += 2) args[i] = (*this)(args[i]);
    } else {
      for (Term& arg : args) arg = (*this)(arg);
    }
    return std::ranges::equal(args, term.args()) ? term : with_args(term, std::move(args));
  }

  const Replacement& replacement_;
  std::unordered_map<Term, Term> done_;
};

// Unlike broadcast(), this does not assume that the sizes are compatible.
Term first_that_is_not_one(Terms sizes) {
  std::erase(sizes, Term(1));
  if (sizes.empty()) return 1;
  const bool alike = std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
  if (alike || equal(sizes[0], 1).is_false()) return sizes[0];
  return intern(TermKind::broadcast, Sort::integer, std::move(sizes));
}

}  // namespace

Term add(std::span<const Term> terms) {
  return any_real(terms) ? real_chain(TermKind::add, terms) : integer_sum(terms);
}

Term product(std::span<const Term> terms) {
  return any_real(terms) ? real_chain(TermKind::multiply, terms) : integer_product(terms);
}

Term operator+(Term a, Term b) { return add({{a, b}}); }
Term operator-(Term a) { return Term(-1) * a; }
Term operator-(Term a, Term b) { return a + -b; }
Term operator*(Term a, Term b) { return product({{a, b}}); }
Term operator/(Term a, Term b) { return to_real(a) * inverse(b); }
Term min(Term a, Term b) { return extreme(TermKind::min, a, b); }
Term max(Term a, Term b) { return extreme(TermKind::max, a, b); }

Term inverse(Term a) {
  a = to_real(a);
  const auto value = a.as_real();
  if (value && exactly(TermKind::multiply, *value, 1 / *value) == 1.0) return real(1 / *value);
  return intern(TermKind::inverse, Sort::real, {a});
}

Term to_real(Term a) {
  constexpr std::int64_t kExactInDouble = std::int64_t{1} << 53;
  if (a.sort() == Sort::real) return a;
  if (a.sort() == Sort::boolean) return ite(a, real(1), real(0));
  const auto value = a.as_integer();
  if (value && *value >= -kExactInDouble && *value <= kExactInDouble) {
    return real(static_cast<double>(*value));
  }
  return intern(TermKind::to_real, Sort::real, {a});
}

Term ite(Term condition, Term then, Term otherwise) {
  if (any_real({{then, otherwise}})) {
    then = to_real(then);
    otherwise = to_real(otherwise);
  }
  if (condition.is_true() || then == otherwise) return then;
  if (condition.is_false()) return otherwise;
  if (condition.kind() == TermKind::negation) return ite(condition.args()[0], otherwise, then);
  if (then.sort() == Sort::boolean) return (condition && then) || (!condition && otherwise);
  const bool small = then.sort() == Sort::integer && then.size() + otherwise.size() < kSmallTerm;
  if (small && condition.kind() == TermKind::equal &&
      condition.args()[0].kind() == TermKind::symbol) {
    const Term symbol = condition.args()[0];
    const Term value = condition.args()[1];
    const auto at_value = [&](Term branch) { return substitute(branch, symbol, value); };
    if (value.as_integer() && at_value(then) == at_value(otherwise)) return otherwise;
  }
  return intern(TermKind::ite, then.sort(), {condition, then, otherwise});
}

Term equal(Term a, Term b) {
  if (a.sort() == Sort::boolean && b.sort() == Sort::boolean)
    return a == b ? truth(true) : ite(a, b, !b);
  if (a.sort() == Sort::integer && b.sort() == Sort::integer) return integer_equal(a, b);
  a = to_real(a);
  b = to_real(b);
  if (a.as_real() && b.as_real()) return truth(a.as_real() == b.as_real());
  if (a == b) return truth(true);
  return intern(TermKind::equal, Sort::boolean, TermOrder()(a, b) ? Terms{b, a} : Terms{a, b});
}

Term at_most(Term a, Term b) {
  if (a.sort() == Sort::integer && b.sort() == Sort::integer) return integer_at_most(a, b);
  a = to_real(a);
  b = to_real(b);
  if (a.as_real() && b.as_real()) return truth(a.as_real() <= b.as_real());
  return a == b ? truth(true) : intern(TermKind::at_most, Sort::boolean, {a, b});
}

Term less(Term a, Term b) {
  if (a.sort() == Sort::integer && b.sort() == Sort::integer) return at_most(a + 1, b);
  return !at_most(b, a);
}

Term operator!(Term a) {
  if (a.kind() == TermKind::literal) return truth(a.is_false());
  if (a.kind() == TermKind::negation) return a.args()[0];
  if (a.kind() == TermKind::at_most && a.args()[0].sort() == Sort::integer) {
    return less(a.args()[1], a.args()[0]);
  }
  return intern(TermKind::negation, Sort::boolean, {a});
}

Term operator&&(Term a, Term b) { return a.is_true() ? b : all_of({{a, b}}); }
Term operator||(Term a, Term b) { return a.is_true() ? a : any_of({{a, b}}); }

Term all_of(std::span<const Term> conditions) {
  return logical_chain(TermKind::conjunction, conditions);
}

Term any_of(std::span<const Term> conditions) {
  return logical_chain(TermKind::disjunction, conditions);
}

Term all_equal(std::span<const Term> a, std::span<const Term> b) {
  if (a.size() != b.size()) return truth(false);
  Term result = truth(true);
  for (std::size_t i = 0; i < a.size(); ++i) result = result && equal(a[i], b[i]);
  return result;
}

Term sum(const Terms& extents, const std::function<Term(const Terms&)>& body) {
  const OpenBinder open(extents);
  Term result = body(open.variables);
  for (std::size_t i = extents.size(); i-- > 0;) {
    if (extents[i] == Term(1)) continue;
    const Term variable = dimension(fmt::format("%k{}", result.node()->height));
    result = closed_sum(substitute(result, open.variables[i], variable), variable, extents[i]);
  }
  return result;
}

Term maximum(const Terms& extents, const std::function<GuardedCell(const Terms&)>& cell) {
  const OpenBinder open(extents);
  const auto [guard, value] = cell(open.variables);
  const int height = std::max(guard.node()->height, value.node()->height);
  Terms args = {value, guard};
  for (std::size_t i = 0; i < extents.size(); ++i) {
    const Term variable = dimension(fmt::format("%m{}_{}", height, i));
    if (extents[i] != Term(1)) {
      args[0] = substitute(args[0], open.variables[i], variable);
      args[1] = substitute(args[1], open.variables[i], variable);
    }
    args.insert(args.end(), {variable, extents[i]});
  }
  return intern(TermKind::maximum, value.sort(), std::move(args));
}

Term with_args(Term term, Terms args) {
  switch (term.kind()) {
    case TermKind::add:
      return add(args);
    case TermKind::multiply:
      return product(args);
    case TermKind::floor_div:
      return floor_div(args[0], args[1]);
    case TermKind::modulo:
      return modulo(args[0], args[1]);
    case TermKind::min:
    case TermKind::max:
      return extreme(term.kind(), args[0], args[1]);
    case TermKind::broadcast:
      return first_that_is_not_one(std::move(args));
    case TermKind::inverse:
      return inverse(args[0]);
    case TermKind::to_real:
      return to_real(args[0]);
    case TermKind::ite:
      return ite(args[0], args[1], args[2]);
    case TermKind::equal:
      return equal(args[0], args[1]);
    case TermKind::at_most:
      return at_most(args[0], args[1]);
    case TermKind::negation:
      return !args[0];
    case TermKind::conjunction:
    case TermKind::disjunction:
      return logical_chain(term.kind(), args);
    case TermKind::sum:
      return closed_sum(args[0], args[1], args[2]);
    default:
      return intern(term.kind(), term.sort(), std::move(args), term.name(), term.node()->bits);
  }
}

Term substitute(Term term, const std::function<std::optional<Term>(Term)>& replacement) {
  return Substitution(replacement)(term);
}

Term substitute(Term term, Term from, Term to) {
  return substitute(term,
                    [&](Term part) { return part == from ? std::optional(to) : std::nullopt; });
}

Terms symbols_of(Term term) {
  if (term.kind() == TermKind::literal) return {};
  Terms symbols;
  std::unordered_set<Term> seen;
  substitute(term, [&](Term part) -> std::optional<Term> {
    if (part.kind() == TermKind::symbol && seen.insert(part).second) symbols.push_back(part);
    return std::nullopt;
  });
  return symbols;
}

}  // namespace onnxsat::tensor
