// Integer terms in normal form: a sum of monomials, each a coefficient times sorted atoms. An atom
// is any integer term that is not a literal, a sum or a product. Arithmetic is over all integers,
// so a result that would not fit in 64 bits is left unsimplified rather than wrapped.

#include <algorithm>
#include <numeric>

#include "tensor/term_node.h"

namespace onnxsat::tensor {
namespace {

// Past this many monomials a product of sums is left as it stands.
constexpr std::size_t kMostMonomials = 64;
// How many min and max atoms one comparison looks into.
constexpr int kCaseDepth = 3;

struct Monomial {
  Wide coefficient;
  Terms atoms;
};
using Polynomial = std::vector<Monomial>;

bool fits(Wide value) { return value >= INT64_MIN && value <= INT64_MAX; }

Monomial monomial_of(Term term) {
  if (const auto value = term.as_integer()) return {*value, {}};
  if (term.kind() != TermKind::multiply) return {1, {term}};
  const auto args = term.args();
  if (const auto value = args[0].as_integer()) return {*value, Terms(args.begin() + 1, args.end())};
  return {1, Terms(args.begin(), args.end())};
}

void append(Polynomial& polynomial, Term term, Wide sign = 1) {
  for (const Term part : term.kind() == TermKind::add ? term.args() : std::span(&term, 1)) {
    polynomial.push_back(monomial_of(part));
    polynomial.back().coefficient *= sign;
  }
}

Polynomial polynomial_of(Term term) {
  Polynomial polynomial;
  append(polynomial, term);
  return polynomial;
}

// Sorts the monomials, the constant last, and joins like ones.
Polynomial collected(Polynomial polynomial) {
  std::ranges::sort(polynomial, [](const Monomial& a, const Monomial& b) {
    if (a.atoms.size() != b.atoms.size()) return a.atoms.size() > b.atoms.size();
    return std::ranges::lexicographical_compare(a.atoms, b.atoms, TermOrder());
  });
  Polynomial result;
  for (Monomial& monomial : polynomial) {
    if (!result.empty() && result.back().atoms == monomial.atoms) {
      result.back().coefficient += monomial.coefficient;
    } else {
      result.push_back(std::move(monomial));
    }
  }
  std::erase_if(result, [](const Monomial& monomial) { return monomial.coefficient == 0; });
  return result;
}

std::optional<Term> term_of(Polynomial polynomial) {
  Terms parts;
  for (auto& [coefficient, atoms] : collected(std::move(polynomial))) {
    if (!fits(coefficient)) return std::nullopt;
    if (coefficient != 1 || atoms.empty()) {
      atoms.insert(atoms.begin(), Term(static_cast<std::int64_t>(coefficient)));
    }
    parts.push_back(atoms.size() == 1 ? atoms[0]
                                      : intern(TermKind::multiply, Sort::integer, atoms));
  }
  if (parts.empty()) return Term(0);
  return parts.size() == 1 ? parts[0] : intern(TermKind::add, Sort::integer, std::move(parts));
}

std::optional<Term> multiplied(Term a, Term b) {
  const Polynomial left = polynomial_of(a);
  const Polynomial right = polynomial_of(b);
  if (std::min(left.size(), right.size()) > 1 && left.size() * right.size() > kMostMonomials) {
    return std::nullopt;
  }
  Polynomial result;
  for (const Monomial& x : left) {
    for (const Monomial& y : right) {
      Monomial& monomial = result.emplace_back(x.coefficient * y.coefficient, x.atoms);
      if (!fits(monomial.coefficient)) return std::nullopt;
      monomial.atoms.insert(monomial.atoms.end(), y.atoms.begin(), y.atoms.end());
      std::ranges::sort(monomial.atoms, TermOrder());
    }
  }
  return term_of(std::move(result));
}

// a = quotient * b + rest.
struct Division {
  Term quotient;
  Term rest;
};

Division divided(Term a, Term b) {
  if (a == b) return {1, 0};
  if (b.kind() == TermKind::add) return {0, a};
  const Monomial divisor = monomial_of(b);
  Polynomial quotient;
  Polynomial rest;
  for (const Monomial& part : polynomial_of(a)) {
    const Wide whole = floor_quotient(part.coefficient, divisor.coefficient);
    const Wide left_over = part.coefficient - whole * divisor.coefficient;
    const bool divides = std::ranges::includes(part.atoms, divisor.atoms, TermOrder());
    if (!divides || (left_over != 0 && !part.atoms.empty())) {
      rest.push_back(part);
      continue;
    }
    Terms atoms;
    std::ranges::set_difference(part.atoms, divisor.atoms, std::back_inserter(atoms), TermOrder());
    quotient.emplace_back(whole, std::move(atoms));
    rest.emplace_back(left_over, Terms());
  }
  const auto quotient_term = term_of(std::move(quotient));
  const auto rest_term = term_of(std::move(rest));
  return quotient_term && rest_term ? Division{*quotient_term, *rest_term} : Division{0, a};
}

bool lies_below(Term a, Term b) {
  return a == Term(0) || (a.bounds().least >= 0 && less(a, b).is_true());
}

bool is_nonzero(Term term) { return term.bounds().least > 0 || term.bounds().greatest < 0; }

// floor(rest / b) where b divides no monomial of rest.
Term irreducible_quotient(Term rest, Term b) {
  if (lies_below(rest, b)) return 0;
  if (b.as_integer() > 0) {
    // (x / c + k) / b is (x + k*c) / (c*b), which keeps the sizes in a chain of strides flat.
    const Polynomial parts = polynomial_of(rest);
    const bool lone_atom = parts[0].coefficient == 1 && parts[0].atoms.size() == 1;
    if (lone_atom && parts[0].atoms[0].kind() == TermKind::floor_div) {
      const Term inner = parts[0].atoms[0];
      const Term c = inner.args()[1];
      if (c.as_integer() > 0 && (rest - inner).as_integer() && (c * b).as_integer()) {
        return floor_div(inner.args()[0] + (rest - inner) * c, c * b);
      }
    }
  }
  return intern(TermKind::floor_div, Sort::integer, {rest, b});
}

// Whether term <= 0, from bounds and from the cases of a min or a max in it.
bool never_positive(Term term, int depth) {
  if (term.bounds().greatest <= 0) return true;
  if (depth == 0 || term.bounds().least > 0) return false;
  for (const auto& [coefficient, atoms] : polynomial_of(term)) {
    if (atoms.size() != 1) continue;
    const Term atom = atoms[0];
    if (atom.kind() != TermKind::min && atom.kind() != TermKind::max) continue;
    const Term factor = static_cast<std::int64_t>(coefficient);
    const auto holds_for = [&](Term arg) {
      return never_positive(term + factor * (arg - atom), depth - 1);
    };
    const bool either_will_do = (atom.kind() == TermKind::min) == (coefficient > 0);
    return either_will_do ? std::ranges::any_of(atom.args(), holds_for)
                          : std::ranges::all_of(atom.args(), holds_for);
  }
  return false;
}

// `difference` against 0, with its positive monomials on the left and the others on the right.
Term compared(TermKind kind, Term difference) {
  Polynomial parts = polynomial_of(difference);
  std::uint64_t factor = 0;
  for (const auto& [coefficient, atoms] : parts) {
    const auto magnitude = static_cast<std::uint64_t>(coefficient < 0 ? -coefficient : coefficient);
    if (!atoms.empty()) factor = std::gcd(factor, magnitude);
  }
  const Wide divisor = std::max<Wide>(factor, 1);
  const Wide sign = kind == TermKind::equal && parts[0].coefficient < 0 ? -1 : 1;
  Polynomial left;
  Polynomial right;
  for (auto& [coefficient, atoms] : parts) {
    if (kind == TermKind::equal && coefficient % divisor != 0) return truth(false);
    const Wide scaled = -floor_quotient(-sign * coefficient, divisor);
    (scaled > 0 ? left : right).emplace_back(scaled > 0 ? scaled : -scaled, std::move(atoms));
  }
  const auto a = term_of(std::move(left));
  const auto b = term_of(std::move(right));
  return intern(kind, Sort::boolean, a && b ? Terms{*a, *b} : Terms{difference, 0});
}

Term ordered_pair(TermKind kind, Term a, Term b) {
  return intern(kind, Sort::integer, TermOrder()(b, a) ? Terms{b, a} : Terms{a, b});
}

// Whether `wide` is 1 wherever the symbol `size` is, so that broadcasting them gives `size`.
bool follows(Term wide, Term size) {
  return size.kind() == TermKind::symbol && substitute(wide, size, 1) == Term(1);
}

}  // namespace

Term integer_sum(std::span<const Term> terms) {
  if (terms.size() == 2) {
    const auto a = terms[0].as_integer();
    const auto b = terms[1].as_integer();
    if (a && b && fits(Wide{*a} + *b)) return *a + *b;
    if (a == 0 || b == 0) return terms[a == 0 ? 1 : 0];
  }
  Polynomial polynomial;
  for (const Term term : terms) append(polynomial, term);
  if (const auto result = term_of(std::move(polynomial))) return *result;
  return intern(TermKind::add, Sort::integer, Terms(terms.begin(), terms.end()));
}

Term integer_product(std::span<const Term> terms) {
  Term result = 1;
  for (const Term term : terms) {
    const auto a = result.as_integer();
    const auto b = term.as_integer();
    if (a && b && fits(Wide{*a} * *b)) {
      result = *a * *b;
    } else if (a == 1 || b == 1) {
      result = a == 1 ? term : result;
    } else if (const auto simplified = multiplied(result, term)) {
      result = *simplified;
    } else {
      result = ordered_pair(TermKind::multiply, result, term);
    }
  }
  return result;
}

Term integer_equal(Term a, Term b) {
  if (a == b) return truth(true);
  if (a.as_integer() && b.as_integer()) return truth(false);
  const Term difference = a - b;
  if (difference == Term(0)) return truth(true);
  return is_nonzero(difference) ? truth(false) : compared(TermKind::equal, difference);
}

Term integer_at_most(Term a, Term b) {
  if (a == b) return truth(true);
  const auto x = a.as_integer();
  const auto y = b.as_integer();
  if (x && y) return truth(*x <= *y);
  const Interval left = a.bounds();
  const Interval right = b.bounds();
  const bool bounded = left.greatest != INT64_MAX && right.least != INT64_MIN;
  if (bounded && left.greatest <= right.least) return truth(true);
  if (left.least > right.greatest) return truth(false);
  const Term difference = a - b;
  if (never_positive(difference, kCaseDepth)) return truth(true);
  if (never_positive(1 - difference, kCaseDepth)) return truth(false);
  return compared(TermKind::at_most, difference);
}

Term floor_div_nonzero(Term a, Term b) {
  if (b == Term(0)) return 0;
  if (b == Term(1)) return a;
  const auto x = a.as_integer();
  const auto y = b.as_integer();
  if (x && y && *y != -1) return floor_quotient(*x, *y);
  const auto [quotient, rest] = divided(a, b);
  return quotient + irreducible_quotient(rest, b);
}

Term floor_div(Term a, Term b) {
  if (a == Term(0) || b == Term(0)) return 0;
  if (is_nonzero(b)) return floor_div_nonzero(a, b);
  return intern(TermKind::floor_div, Sort::integer, {a, b});
}

Term modulo_nonzero(Term a, Term b) {
  if (b == Term(0)) return a;
  const Term rest = divided(a, b).rest;
  if (lies_below(rest, b) || (rest.as_integer() && b.as_integer())) return rest;
  return intern(TermKind::modulo, Sort::integer, {rest, b});
}

Term modulo(Term a, Term b) {
  // Multiples of b vanish whether or not b is 0.
  return a == b ? Term(0) : modulo_nonzero(a, b);
}

Term ceil_div(Term a, Term b) {
  return b.bounds().least >= 1 ? floor_div(a + b - 1, b) : -floor_div(-a, b);
}

Term truncating_div(Term a, Term b) {
  const Term same_sign = (at_most(0, a) && at_most(0, b)) || (at_most(a, 0) && at_most(b, 0));
  return same_sign.is_true() ? floor_div(a, b) : ite(same_sign, floor_div(a, b), -floor_div(-a, b));
}

Term broadcast(Term a, Term b) {
  if (a == b || b == Term(1)) return a;
  if (a == Term(1)) return b;
  // Compatible sizes that are not 1 are equal, so any one of them will do.
  if (a.as_integer()) return a;
  if (b.as_integer()) return b;
  if (equal(a, 1).is_false() || follows(b, a)) return a;
  if (equal(b, 1).is_false() || follows(a, b)) return b;
  Terms sizes;
  for (const Term& side : {a, b}) {
    const auto parts = side.kind() == TermKind::broadcast ? side.args() : std::span(&side, 1);
    sizes.insert(sizes.end(), parts.begin(), parts.end());
  }
  std::ranges::sort(sizes, TermOrder());
  sizes.erase(std::ranges::unique(sizes).begin(), sizes.end());
  return intern(TermKind::broadcast, Sort::integer, std::move(sizes));
}

}  // namespace onnxsat::tensor
