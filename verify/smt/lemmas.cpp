// Index arithmetic is nonlinear (i * stride, rows * columns), and Z3's own search on such
// formulas is slow and erratic. So each product of integers is an unknown of its own, tied to its
// factors by the few laws that index arithmetic needs: signs, units, and that multiplying by a size
// keeps an order. What is left is linear, which Z3 decides at once.

#include "verify/smt/lemmas.h"

#include <algorithm>
#include <array>
#include <unordered_set>

namespace onnxsat::verify {
namespace {

using tensor::product;
using tensor::real;

constexpr int kOrderRounds = 3;
constexpr std::size_t kMostProducts = 40;
constexpr std::size_t kMostLemmas = 800;
constexpr std::size_t kMostCompared = 16;
constexpr std::array kRising = {"exp", "log", "sqrt", "tanh", "erf"};

Term at_least(Term a, Term b) { return at_most(b, a); }

Terms common_factors(const Terms& a, Terms b) {
  Terms common;
  for (const Term factor : a) {
    if (auto rest = without(b, {factor})) {
      b = std::move(*rest);
      common.push_back(factor);
    }
  }
  return common;
}

class LemmaWriter {
 public:
  Terms write(Term formula) {
    scan(formula);
    for (std::size_t i = 0; i < pending_.size(); ++i) define(pending_[i]);
    std::size_t done = 0;
    for (int round = 0; round < kOrderRounds && done < products_.size(); ++round) {
      const std::size_t end = std::min(products_.size(), kMostProducts);
      if (round == 0) scale_inequalities();
      for (; done < end; ++done) relate(done);
    }
    return std::move(lemmas_);
  }

 private:
  void scan(Term formula) {
    visit(formula, [this](Term part) {
      if (!seen_.insert(part).second) return false;
      note(part);
      return true;
    });
  }

  void note(Term part) {
    switch (part.kind()) {
      case TermKind::multiply:
        if (part.sort() == Sort::integer) {
          const Terms factors = integer_monomials(part)[0].factors;
          if (factors.size() > 1) add_once(products_, product(factors));
        }
        break;
      case TermKind::at_most:
      case TermKind::equal:
        if (part.args()[0].sort() == Sort::integer) {
          add_once(differences_, part.args()[1] - part.args()[0]);
        }
        break;
      case TermKind::floor_div:
      case TermKind::modulo:
      case TermKind::inverse:
      case TermKind::apply:
        pending_.push_back(part);
        break;
      default:
        break;
    }
  }

  void state(Term lemma) {
    if (lemma.is_true() || !stated_.insert(lemma).second) return;
    lemmas_.push_back(lemma);
    scan(lemma);
  }

  void define(Term term) {
    if (term.args().empty()) return;
    const Term x = term.args()[0];
    if (term.kind() == TermKind::modulo) {
      const Term divisor = term.args()[1];
      state(equal(term, x - divisor * floor_div(x, divisor)));
    } else if (term.kind() == TermKind::floor_div) {
      const Term divisor = term.args()[1];
      const Term rest = x - divisor * term;
      state(implies(less(Term(0), divisor), within(rest, divisor)));
      state(implies(less(divisor, 0), within(-rest, -divisor)));
      state(implies(equal(divisor, 0), equal(term, 0)));
      if (!divisor.as_integer()) add_once(multipliers_, divisor);
    } else if (term.kind() == TermKind::inverse) {
      define_inverse(term, x);
    } else if (term.sort() == Sort::real && x.sort() == Sort::real) {
      define_function(term, x);
    }
  }

  static Term domain_of(Term call) {
    if (call.name() == "log") return less(real(0), call.args()[0]);
    if (call.name() == "sqrt") return at_most(real(0), call.args()[0]);
    return tensor::truth(true);
  }

  static Term same_sign(Term a, Term b) {
    return equal(less(a, real(0)), less(b, real(0))) && equal(less(real(0), a), less(real(0), b));
  }

  void define_inverse(Term term, Term x) {
    state(same_sign(x, term) && (equal(x, real(0)) || equal(x * term, real(1))));
    for (const Term other : inverses_) {
      const Term y = other.args()[0];
      state(implies(less(real(0), x) && less(real(0), y), same_sign(x - y, other - term)));
    }
    if (inverses_.size() < kMostCompared) inverses_.push_back(term);
  }

  void define_function(Term call, Term x) {
    const std::string& name = call.name();
    if (name == "exp") {
      state(less(real(0), call) && same_sign(x, call - real(1)));
    } else if (name == "log") {
      state(implies(domain_of(call), equal(tensor::apply("exp", Sort::real, {call}), x)));
    } else if (name == "sqrt") {
      state(implies(domain_of(call), same_sign(x, call) && equal(call * call, x)));
    } else if (name == "tanh" || name == "erf") {
      state(less(real(-1), call) && less(call, real(1)) && same_sign(x, call));
    } else if (name == "sin" || name == "cos") {
      state(at_most(real(-1), call) && at_most(call, real(1)));
    }
    if (!std::ranges::contains(kRising, name)) return;
    for (const Term other : rising_) {
      if (other.name() != name) continue;
      const Term order = same_sign(x - other.args()[0], call - other);
      state(implies(domain_of(call) && domain_of(other), order));
    }
    if (rising_.size() < kMostCompared) rising_.push_back(call);
  }

  // Ties a product to its factors, and to the earlier products that share some.
  void relate(std::size_t position) {
    const Term whole = products_[position];
    const Terms factors = integer_monomials(whole)[0].factors;
    for (const Term factor : factors) {
      const Term rest = product(without(factors, {factor}).value_or(Terms{}));
      state(equal(equal(factor, 0) || equal(rest, 0), equal(whole, 0)));
      order(factor, 1, rest);
      state(implies(at_least(rest, 0) && at_most(factor, -1), at_most(whole, -rest)));
    }
    for (std::size_t i = 0; i < position && lemmas_.size() < kMostLemmas; ++i) {
      const Terms others = integer_monomials(products_[i])[0].factors;
      const Terms common = common_factors(factors, others);
      if (common.empty()) continue;
      order(product(without(factors, common).value_or(Terms{})),
            product(without(others, common).value_or(Terms{})), product(common));
    }
  }

  void order(Term a, Term b, Term scale) {
    const Term positive = at_least(scale, 0);
    state(implies(equal(a, b), equal(a * scale, b * scale)));
    state(implies(positive && less(a, b), at_most((a + 1) * scale, b * scale)));
    state(implies(positive && less(b, a), at_most((b + 1) * scale, a * scale)));
    if (scale.bounds().least < 0) {
      state(implies(!positive && less(a, b), at_most(b * scale, (a + 1) * scale)));
      state(implies(!positive && less(b, a), at_most(a * scale, (b + 1) * scale)));
    }
    // A count that is rounded up is a quotient plus 1.
    for (const auto& [x, y] : {std::pair(a, b), std::pair(b, a)}) {
      if (y.kind() != TermKind::floor_div || x.as_integer()) continue;
      state(implies(positive && at_most(x, y + 1), at_most(x * scale, (y + 1) * scale)));
    }
  }

  // Multiplies a comparison of the formula by a size, where that speaks of known products.
  void scale_inequalities() {
    const Terms known = products_;
    const Terms differences = differences_;
    for (const Term whole : known) {
      const Terms factors = integer_monomials(whole)[0].factors;
      for (const Term factor : factors) add_once(multipliers_, factor);
    }
    for (const Term difference : differences) {
      if (difference.kind() != TermKind::add) continue;
      for (const Term scale : multipliers_) {
        if (lemmas_.size() < kMostLemmas && is_familiar(difference * scale, known)) {
          order(difference, 0, scale);
        }
      }
    }
  }

  static bool is_familiar(Term polynomial, const Terms& known) {
    int old = 0;
    int fresh = 0;
    for (const IntegerMonomial& monomial : integer_monomials(polynomial)) {
      if (monomial.factors.size() < 2) continue;
      ++(std::ranges::contains(known, product(monomial.factors)) ? old : fresh);
    }
    return fresh <= 1 && old > fresh;
  }

  Terms lemmas_;
  Terms pending_;
  Terms products_;
  Terms differences_;
  Terms multipliers_;
  Terms rising_;
  Terms inverses_;
  std::unordered_set<Term> seen_;
  std::unordered_set<Term> stated_;
};

}  // namespace

Terms lemmas_for(Term formula) { return LemmaWriter().write(formula); }

}  // namespace onnxsat::verify
