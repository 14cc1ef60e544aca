#include "tensor/term.h"

#include <gtest/gtest.h>

#include <random>

namespace onnxsat::tensor {
namespace {

const Term n = dimension("n");
const Term s = dimension("s");

TEST(Term, EqualPolynomialsAreOneTerm) {
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ(to_string(2 * n + s * n - 3), "n*s + 2*n - 3");
}

TEST(Term, DividesOnlyWhatCannotBeZero) {
  EXPECT_EQ(floor_div(12 * n + 6, 6), 2 * n + 1);
  EXPECT_EQ(floor_div_nonzero(n * s * 4, s), 4 * n);
  EXPECT_EQ(floor_div(n * s, s).kind(), TermKind::floor_div);
}

TEST(Term, DecidesComparisonsFromBounds) {
  EXPECT_TRUE(at_most(min(s, 512), s).is_true());
  EXPECT_TRUE(equal(2 * n, 7).is_false());
  EXPECT_EQ(min(n, INT64_MAX), n);
  EXPECT_EQ(at_most(1, n).kind(), TermKind::at_most);
}

TEST(Term, ASliceOfAPositionTableBroadcastsToTheSequence) {
  EXPECT_EQ(broadcast(min(s, 512), s), s);
  EXPECT_EQ(broadcast(broadcast(n, s), n), broadcast(s, n));
}

TEST(Term, NeverRoundsARealLiteral) {
  EXPECT_EQ(real(0.5) * real(4), real(2));
  EXPECT_EQ((real(1) / real(3)).kind(), TermKind::inverse);
}

TEST(Term, SumsThatDifferInTheirVariableAreOneTerm) {
  const auto inner = [](const Terms& k) { return read("x", Sort::real, k); };
  const Term alone = sum({n}, inner);
  EXPECT_EQ(sum({s}, [&](const Terms&) { return sum({n}, inner); }).args()[0], alone);
  EXPECT_EQ(symbols_of(alone), Terms{n});
}

// Builds one random expression over symbols and, in step, over their values.
std::pair<Term, Term> random_pair(std::mt19937& random, int depth, int n_value, int s_value) {
  if (depth == 0) {
    const int choice = static_cast<int>(random() % 9);
    if (choice < 3) return {n, n_value};
    return choice < 5 ? std::pair(s, Term(s_value))
                      : std::pair(Term(choice * 3 - 17), Term(choice * 3 - 17));
  }
  const auto [a, x] = random_pair(random, depth - 1, n_value, s_value);
  const auto [b, y] = random_pair(random, static_cast<int>(random() % depth), n_value, s_value);
  const std::vector<Term (*)(Term, Term)> operations = {operator+,
                                                        operator-,
                                                        operator*,
                                                        floor_div,
                                                        modulo,
                                                        min,
                                                        max,
                                                        ceil_div,
                                                        truncating_div,
                                                        [](Term p, Term q) {
                                                          return ite(equal(p, q), p + 1, q);
                                                        },
                                                        [](Term p, Term q) {
                                                          return ite(less(p, q), p, 2 * q);
                                                        }};
  const auto operation = operations[random() % operations.size()];
  return {operation(a, b), operation(x, y)};
}

TEST(Term, SimplifyingKeepsTheValue) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    const int n_value = static_cast<int>(random() % 7);
    const int s_value = static_cast<int>(random() % 4);
    const auto [term, expected] = random_pair(random, 4, n_value, s_value);
    const Valuation sizes{
        [&](Term symbol) { return Scalar(std::int64_t{symbol == n ? n_value : s_value}); }};
    ASSERT_EQ(evaluate(term, sizes), evaluate(expected)) << to_string(term);
    ASSERT_LE(term.bounds().least, expected.as_integer()) << to_string(term);
    ASSERT_GE(term.bounds().greatest, expected.as_integer()) << to_string(term);
  }
}

TEST(Term, AReadAtARealPlaceHasNoValue) {
  const Valuation ones{
      .element = [](const std::string&, std::span<const std::int64_t>) { return Scalar(1.0); }};
  EXPECT_EQ(evaluate(read("f", Sort::real, {Term(2)}), ones), Scalar(1.0));
  EXPECT_EQ(evaluate(read("f", Sort::real, {real(0.75)}), ones), std::nullopt);
}

}  // namespace
}  // namespace onnxsat::tensor
