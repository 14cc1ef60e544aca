// Index arithmetic is nonlinear (i * stride, rows * columns), and Z3's own search on such
// formulas is slow and erratic. So each product of integers is an unknown of its own, tied to its
// factors by the few laws that index arithmetic needs: signs, units, and that multiplying by a size
// keeps an order. What is left is linear, which Z3 decides at once.

#include "verify/smt/lemmas.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include "tensor/float_format.h"
#include "tensor/type.h"

namespace onnxsat::verify {
namespace {

using tensor::product;
using tensor::real;

constexpr int kOrderRounds = 3;
constexpr std::size_t kMostProducts = 40;
constexpr std::size_t kMostLemmas = 800;
constexpr std::size_t kMostCompared = 16;
constexpr double kLargestSpelledPower = 16;
constexpr std::array kRising = {"exp", "log", "sqrt", "tanh", "erf", "atan", "asinh"};
constexpr std::array kOdd = {"tanh", "erf", "atan", "asinh", "sin"};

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
        } else if (std::ranges::contains(part.args(), TermKind::inverse, &Term::kind)) {
          pending_.push_back(part);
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
    } else if (term.kind() == TermKind::multiply) {
      define_ratio(term);
    } else if (term.name() == "bit_and") {
      define_bit_and(term);
    } else if (term.name() == "pow") {
      define_power(term);
    } else if (term.name().starts_with("to_") && x.sort() == Sort::real) {
      define_cast(term, x);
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
      define_logarithm(call, x);
    } else if (name == "sqrt") {
      state(implies(domain_of(call), same_sign(x, call) && equal(call * call, x)));
    } else if (name == "tanh" || name == "erf") {
      state(less(real(-1), call) && less(call, real(1)) && same_sign(x, call));
    } else if (name == "atan" || name == "asinh") {
      state(same_sign(x, call));
    } else if (name == "sin" || name == "cos") {
      state(at_most(real(-1), call) && at_most(call, real(1)));
    }
    const bool rises = std::ranges::contains(kRising, name);
    const bool is_odd = std::ranges::contains(kOdd, name);
    if (!rises && !is_odd && name != "cos") return;
    for (const Term other : earlier_like(call)) {
      const Term y = other.args()[0];
      if (rises)
        state(implies(domain_of(call) && domain_of(other), same_sign(x - y, call - other)));
      if (is_odd || name == "cos")
        state(implies(equal(x + y, real(0)), equal(call, is_odd ? -other : other)));
    }
  }

  // The first few terms of the same function, which this one then joins.
  Terms earlier_like(Term term) {
    Terms like;
    for (const Term other : compared_) {
      if (other.kind() == term.kind() && other.name() == term.name()) like.push_back(other);
    }
    const auto is_function = [](Term other) { return other.kind() == TermKind::apply; };
    const auto calls = static_cast<std::size_t>(std::ranges::count_if(compared_, is_function));
    if ((is_function(term) ? calls : like.size()) < kMostCompared) compared_.push_back(term);
    return like;
  }

  // Shares of one positive total, as in a Softmax, are in the order of their numerators.
  void define_ratio(Term ratio) {
    if (ratio.args().size() != 2) return;
    const Terms factors(ratio.args().begin(), ratio.args().end());
    for (const Term other : earlier_like(ratio)) {
      const Terms others(other.args().begin(), other.args().end());
      const Terms common = common_factors(factors, others);
      if (common.size() != 1 || common[0].kind() != TermKind::inverse) continue;
      const auto numerator = [&](const Terms& all) { return all[all[0] == common[0] ? 1 : 0]; };
      state(implies(less(real(0), common[0]),
                    same_sign(numerator(factors) - numerator(others), ratio - other)));
    }
  }

  void define_power(Term call) {
    const Term base = call.args()[0];
    const Term exponent = call.args()[1];
    state(implies(equal(exponent, real(0)) || equal(base, real(1)), equal(call, real(1))));
    state(implies(equal(exponent, real(1)), equal(call, base)));
    state(implies(less(real(0), base), less(real(0), call)));
    state(implies(equal(base, real(0)) && less(real(0), exponent), equal(call, real(0))));
    if (is_call(base, "pow")) {
      const Term inner = base.args()[0];
      const Term once = tensor::apply("pow", Sort::real, {inner, base.args()[1] * exponent});
      state(implies(less(real(0), inner), equal(call, once)));
    }
    if (is_call(base, "exp"))
      state(equal(call, tensor::apply("exp", Sort::real, {base.args()[0] * exponent})));
    const double number = exponent.as_real().value_or(0);
    if (number == std::floor(number) && number != 0 && std::abs(number) <= kLargestSpelledPower) {
      const Term whole = product(Terms(static_cast<std::size_t>(std::abs(number)), base));
      state(number > 0 ? equal(call, whole) : equal(base, real(0)) || equal(call * whole, real(1)));
    }
    for (const Term other : earlier_like(call)) {
      if (other.args()[0] != base) continue;
      // Of a negative base, both are defined or neither is, and then any value will do.
      state(implies(equal(exponent + other.args()[1], real(0)) && !equal(base, real(0)),
                    equal(call * other, real(1))));
    }
  }

  void define_logarithm(Term call, Term x) {
    const auto log = [](Term y) { return tensor::apply("log", Sort::real, {y}); };
    const auto is_positive = [](Term y) { return less(real(0), y); };
    state(implies(is_positive(x), equal(tensor::apply("exp", Sort::real, {call}), x)));
    const auto parts = x.args();
    if (is_call(x, "sqrt")) {
      state(implies(is_positive(parts[0]), equal(real(2) * call, log(parts[0]))));
    } else if (is_call(x, "pow")) {
      state(implies(is_positive(parts[0]), equal(call, parts[1] * log(parts[0]))));
    } else if (x.kind() == TermKind::inverse) {
      state(implies(is_positive(parts[0]), equal(call, -log(parts[0]))));
    } else if (x.kind() == TermKind::multiply && parts.size() == 2) {
      state(implies(is_positive(parts[0]) && is_positive(parts[1]),
                    equal(call, log(parts[0]) + log(parts[1]))));
    }
  }

  void define_bit_and(Term call) {
    for (const int side : {0, 1}) {
      const Term a = call.args()[side];
      const Term b = call.args()[1 - side];
      state(implies(equal(a, b) || equal(b, -1), equal(call, a)));
      state(implies(equal(a + b, -1), equal(call, 0)));
      state(implies(at_least(a, 0), at_least(call, 0) && at_most(call, a)));
      const std::int64_t mask = b.as_integer().value_or(0);
      if (mask > 0 && mask < tensor::kSizeBound && (mask & (mask + 1)) == 0)
        state(equal(call, modulo(a, mask + 1)));
      for (const Term other : side == 0 ? earlier_like(call) : Terms{})
        state(implies(equal(a, other.args()[1]) && equal(b, other.args()[0]), equal(call, other)));
    }
  }

  // A real number that is rounded to a float, or truncated to an integer.
  void define_cast(Term call, Term x) {
    const auto type = tensor::element_type_named(call.name().substr(3));
    if (!type || !is_plain(*type) || traits(x).has_non_finite) return;
    if (const auto number = x.as_real()) {
      const tensor::Scalar result = convert(*number, *type);
      if (std::abs(tensor::to_double(result) - *number) < std::max(1.0, std::abs(*number) / 2))
        state(equal(call, tensor::to_term(result)));
    } else if (is_float(*type)) {
      define_rounding(call, x, *type);
    } else if (is_integer(*type)) {
      const bool is_signed = tensor::to_double(convert(std::int64_t{-1}, *type)) < 0;
      const double end = std::exp2(bits_of(*type) - (is_signed ? 1 : 0));
      const Term whole = ite(at_least(x, real(0)), tensor::apply("floor", Sort::real, {x}),
                             tensor::apply("ceil", Sort::real, {x}));
      state(implies(at_most(real(is_signed ? -end : 0), x) && less(x, real(end)),
                    equal(to_real(call), whole)));
    }
  }

  void define_rounding(Term call, Term x, tensor::ElementType type) {
    state(implies(at_least(x, real(0)), at_least(call, real(0))) &&
          implies(at_most(x, real(0)), at_most(call, real(0))));
    if (x.kind() == TermKind::to_real) {
      const Term exact = real(std::exp2(tensor::float_format(type).fraction_bits + 1));
      state(implies(at_most(-exact, x) && at_most(x, exact), equal(call, x)));
      state(equal(tensor::apply("floor", Sort::real, {call}), call));
    }
    for (const Term other : earlier_like(call)) {
      const Term y = other.args()[0];
      state(implies(at_most(x, y), at_most(call, other)) &&
            implies(at_most(y, x), at_most(other, call)));
      state(implies(equal(x + y, real(0)), equal(call, -other)));
      state(implies(equal(x, other) || equal(y, call), equal(call, other)));
    }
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
  Terms compared_;
  Terms inverses_;
  std::unordered_set<Term> seen_;
  std::unordered_set<Term> stated_;
};

}  // namespace

Terms lemmas_for(Term formula) { return LemmaWriter().write(formula); }

}  // namespace onnxsat::verify
