#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "verify/smt/formula.h"

namespace onnxsat::verify {

// In lowest terms. Arithmetic that does not fit throws TooHard.
struct Rational {
  std::int64_t numerator = 1;
  std::int64_t denominator = 1;

  // Nothing unless it is a short fraction. Longer literals are left to Z3.
  static std::optional<Rational> of(double value);
  [[nodiscard]] Rational inverse() const;
  bool operator==(const Rational&) const = default;
};
Rational operator+(Rational a, Rational b);
Rational operator*(Rational a, Rational b);

// The coefficient times the sum, over all 0 <= variables < extents that meet the guards, of the
// product of the factors. Guards are discrete conditions, and factors are real.
struct Summand {
  Rational coefficient;
  Terms factors;
  Terms guards;
  Terms variables;
  Terms extents;

  [[nodiscard]] Term in_range() const { return within(variables, extents); }
  // One term of the sum, with the coefficient but without the guards.
  [[nodiscard]] Term product() const;
};
using Polynomial = std::vector<Summand>;

Polynomial operator*(const Polynomial& a, const Polynomial& b);
void append(Polynomial& polynomial, Polynomial more);

// These are for summands without variables.
// Sorts, joins like summands and drops those that cancel.
Polynomial collect(Polynomial polynomial);
Term term_of(const Polynomial& polynomial);

}  // namespace onnxsat::verify
