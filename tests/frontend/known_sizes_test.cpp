#include "frontend/normal/known_sizes.h"

#include <gtest/gtest.h>

#include <random>

namespace onnxsat::frontend {
namespace {

using tensor::Term;

TEST(KnownSizes, SeesThatWholeTilesCoverASize) {
  const Term side = floor_div(tensor::dimension("height") + 7, 8);
  const Term tiled = 4 * floor_div(side + 3, 4);
  EXPECT_TRUE(KnownSizes().is_at_most(side, tiled));
  EXPECT_FALSE(KnownSizes().is_at_most(tiled, side));
  EXPECT_FALSE(KnownSizes().is_at_most(side + 1, tiled));
}

TEST(KnownSizes, OrdersQuotientsOnlyAsTheyAreOrderedAtEverySize) {
  std::mt19937 random(5);
  const auto pick = [&](int least, int most) {
    return Term(std::uniform_int_distribution(least, most)(random));
  };
  const Term size = tensor::dimension("n");
  const auto quotient = [&] {
    const Term dividend = size + pick(-8, 8);
    const Term whole = floor_div(dividend, pick(1, 8));
    return pick(-2, 8) * whole;
  };
  int ordered = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const Term a = quotient();
    const Term first = quotient();
    const Term b = first + quotient();
    if (!KnownSizes().is_at_most(a, b)) continue;
    ++ordered;
    for (int n = 0; n < 70; ++n)
      ASSERT_GE(substitute(b - a, size, n).as_integer(), 0) << to_string(b - a) << " at " << n;
  }
  EXPECT_GT(ordered, 200);
}

}  // namespace
}  // namespace onnxsat::frontend
