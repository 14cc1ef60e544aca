// The steps that Z3 does not check, tested on random terms against Z3 and against arithmetic.

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <ranges>

#include "verify/algebra/reasoner.h"
#include "verify/smt/lemmas.h"

namespace onnxsat::verify {
namespace {

using tensor::real;
using tensor::Scalar;

const Terms kSymbols = {tensor::dimension("a"), tensor::dimension("b"), tensor::dimension("c", 1),
                        tensor::variable("d", Sort::integer)};

class Maker {
 public:
  explicit Maker(std::uint64_t seed) : random_(seed) {}

  int below(int count) { return static_cast<int>(random_() % count); }

  Term integer(int depth) {
    if (depth == 0)
      return below(4) == 0 ? Term(below(5) - 1)
                           : symbols_[below(static_cast<int>(symbols_.size()))];
    const Term a = integer(depth - 1);
    const Term b = integer(below(depth));
    const Terms choices = {a + b,        a - b,     a * b,     floor_div(a, b),
                           modulo(a, b), min(a, b), max(a, b), a + b};
    return below(9) == 0 ? ite(condition(depth - 1), a, b) : choices[below(8)];
  }

  Term condition(int depth) {
    const Term a = integer(depth);
    const Term b = integer(below(2));
    return below(3) == 0 ? equal(a, b) : at_most(a, b);
  }

  Term element(int depth) {
    if (depth == 0)
      return below(6) == 0 ? to_real(integer(1))
                           : tensor::read(below(2) == 0 ? "X" : "W", Sort::real, {index()});
    const int kind = below(10);
    if (kind >= 7) return sum(depth);
    const Term a = element(depth - 1);
    const Term b = element(below(depth));
    const Terms choices = {a + b,
                           a - b,
                           a * b,
                           a * b,
                           max(a, b),
                           ite(condition(below(2)), a, b),
                           a / (1 + tensor::apply("exp", Sort::real, {min(b, 2) - 1}))};
    return choices[kind];
  }

  Assignment values() {
    Assignment drawn;
    for (const Term symbol : kSymbols)
      drawn[symbol] = std::max<std::int64_t>(symbol.bounds().least, -2) + below(5);
    return drawn;
  }

 private:
  Term index() { return below(2) == 0 ? symbols_.back() + integer(0) : integer(below(3)); }

  Term sum(int depth) {
    const Term a = kSymbols[below(3)];
    const Term c = kSymbols[2];
    const Term extent = Terms{a, a, a * c, a + c, 2, c}[below(6)];
    return tensor::sum({extent}, [&](const Terms& k) {
      symbols_.insert(symbols_.end(), {k[0], floor_div(k[0], c), k[0]});
      const Term body = element(depth - 1);
      symbols_.resize(symbols_.size() - 3);
      return body;
    });
  }

  std::mt19937_64 random_;
  Terms symbols_ = kSymbols;
};

double value_at(Term term, const Assignment& values) {
  tensor::Valuation valuation = valuation_of(values);
  valuation.element = [](const std::string& name, std::span<const std::int64_t> index) -> Scalar {
    return std::sin(static_cast<double>(index[0] * 7 + name[0]));
  };
  return tensor::to_double(evaluate(term, valuation).value());
}

TEST(Terms, ConstructorsAgreeWithZ3) {
  using Operation = Term (*)(Term, Term);
  const Term x = tensor::variable("x", Sort::integer);
  const Term y = tensor::variable("y", Sort::integer);
  const std::vector<Operation> operations = {
      tensor::operator+, tensor::operator*, tensor::floor_div, tensor::modulo,
      tensor::min,       tensor::max,       tensor::equal,     tensor::at_most};
  Maker maker(1);
  for (int i = 0; i < 160; ++i) {
    const Term a = maker.integer(maker.below(3));
    const Term b = maker.integer(maker.below(2));
    const Operation operation = operations[i % operations.size()];
    // Nothing is known of x and y, so the constructors leave that side as it is.
    const Term differs = equal(x, a) && equal(y, b) && !equal(operation(x, y), operation(a, b));
    if (solve(differs, Products::linearized) == Answer::unsatisfiable) continue;
    for (const Term symbol : kSymbols) {
      const Term fixed =
          equal(symbol, maker.below(4) + 1) && at_most(kSymbols[0] + kSymbols[1] + kSymbols[2], 9);
      EXPECT_NE(solve(differs && fixed, Products::exact), Answer::satisfiable)
          << to_string(differs);
      if (i % 4 != 0) break;
    }
  }
}

TEST(Lemmas, HoldAtEveryPoint) {
  Maker maker(2);
  for (int i = 0; i < 300; ++i) {
    const Term lemmas = tensor::all_of(lemmas_for(maker.condition(3) && maker.condition(2)));
    for (int point = 0; point < 10; ++point)
      ASSERT_EQ(value_at(lemmas, maker.values()), 1) << to_string(lemmas);
  }
}

// With each comparison of reals allowing for rounding.
Term within_rounding(Term formula) {
  return substitute(formula, [](Term part) -> std::optional<Term> {
    const bool is_equation = part.kind() == TermKind::equal;
    if ((!is_equation && part.kind() != TermKind::at_most) || part.args()[0].sort() != Sort::real)
      return std::nullopt;
    const Term gap = part.args()[0] - part.args()[1];
    return at_most(is_equation ? max(gap, -gap) : gap, tensor::real(1e-9));
  });
}

TEST(Lemmas, OnFunctionsAndCastsHoldWhereTheyAreDefined) {
  const Term x = tensor::variable("x", Sort::real);
  const Term y = tensor::variable("y", Sort::real);
  const auto of = [](const char* name, Terms args) {
    return tensor::apply(name, Sort::real, std::move(args));
  };
  const auto whole = [](Term value) { return tensor::apply("to_int8", Sort::integer, {value}); };
  const auto bits = [](Term a, Term b) { return tensor::apply("bit_and", Sort::integer, {a, b}); };
  const Term half = of("to_float16", {x});
  Terms cases = {of("pow", {x, y}) + of("pow", {x, -y}),
                 of("pow", {of("exp", {x}), y}),
                 of("pow", {of("pow", {x, y}), y}),
                 of("pow", {x, tensor::real(5)}) + of("pow", {x, tensor::real(-2)}),
                 of("log", {of("sqrt", {x})}) + of("log", {x * y}),
                 of("log", {inverse(x)}) + of("log", {of("pow", {x, y})}),
                 half + of("to_float16", {y}) + of("to_float16", {half}),
                 of("to_bfloat16", {to_real(100 * whole(x) + 1)}),
                 x / of("exp", {y}) - y / of("exp", {y}),
                 to_real(bits(whole(x), whole(y)) + bits(whole(y), whole(x)) + bits(whole(x), 3))};
  for (const char* name : {"atan", "asinh", "tanh", "sin", "cos"})
    cases.push_back(of(name, {x}) + of(name, {y}));
  const std::vector points = {-3.0, -1.0, -0.3, 0.0, 0.3, 1.0, 2.0, 3.0};
  for (const Term value : cases) {
    const Terms lemmas = lemmas_for(at_most(value, tensor::real(1)));
    ASSERT_FALSE(lemmas.empty()) << to_string(value);
    for (const auto [a, b] : std::views::cartesian_product(points, points)) {
      const Assignment values = {{x, a}, {y, b}};
      bool is_defined = true;
      visit(value, [&](Term part) { return is_defined &= std::isfinite(value_at(part, values)); });
      if (!is_defined) continue;
      for (const Term lemma : lemmas)
        EXPECT_EQ(value_at(within_rounding(lemma), values), 1)
            << to_string(lemma) << a << ", " << b;
    }
  }
}

TEST(Context, SimplifiesToWhatIsEqualWhereItsFactsHold) {
  Maker maker(3);
  int changed = 0;
  for (int i = 0; i < 150; ++i) {
    const Term facts = maker.condition(1) && within(maker.integer(0), maker.integer(0));
    const Term term = maker.integer(3);
    Context context(Products::linearized);
    context.assume(facts);
    const Term simpler = context.simplify(term);
    changed += simpler != term ? 1 : 0;
    for (int point = 0; point < 60; ++point) {
      const Assignment values = maker.values();
      if (value_at(facts, values) == 0) continue;
      ASSERT_EQ(value_at(term, values), value_at(simpler, values))
          << to_string(term) << " if " << to_string(facts);
    }
  }
  EXPECT_GT(changed, 50);
}

TEST(NormalForm, KeepsTheValue) {
  Maker maker(4);
  for (int i = 0; i < 150; ++i) {
    const Term term = maker.element(3);
    Context context(Products::linearized);
    const Term normal = Normalizer(context, i % 2 == 0).normalize(term);
    for (int point = 0; point < 8; ++point) {
      const Assignment values = maker.values();
      const double expected = value_at(term, values);
      ASSERT_NEAR(value_at(normal, values), expected, 1e-7 * (1 + std::abs(expected)))
          << to_string(term);
    }
  }
}

TEST(Reasoner, ProvesARangeOfASumOnlyWhenItIsRight) {
  const Term n = kSymbols[0];
  const auto run = [&](Term count, Term start, Term step) {
    return tensor::sum({count}, [&](const Terms& k) {
      return tensor::read("X", Sort::real, {start + step * k[0]});
    });
  };
  int proved = 0;
  for (const int step : {-1, 1, 2}) {
    for (const Term start : {Term(0), Term(1), n - 1, n}) {
      for (const Term count : {n, n + 1, floor_div(n, 2)}) {
        for (const Term rest :
             {real(0), run(1, n, 1), -run(1, n, 1), run(floor_div(n + 1, 2), 0, 2)}) {
          const Term other = run(count, start, step) + rest;
          bool is_equal = true;
          for (std::int64_t size = 0; size < 6; ++size) {
            is_equal &= std::abs(value_at(run(n, 0, 1) - other, {{n, size}})) < 1e-9;
          }
          Context context(Products::linearized);
          EXPECT_EQ(Reasoner(context, {}).proves_equal(run(n, 0, 1), other), is_equal)
              << to_string(other);
          proved += is_equal ? 1 : 0;
        }
      }
    }
  }
  EXPECT_GE(proved, 5);
}

}  // namespace
}  // namespace onnxsat::verify
