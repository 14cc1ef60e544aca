#include "verify/algebra/polynomial.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "verify/smt/context.h"

namespace onnxsat::verify {
namespace {

constexpr std::size_t kMostSummands = 4096;
constexpr std::int64_t kLargestPart = std::int64_t{1} << 52;
constexpr std::int64_t kShortDenominator = 256;
constexpr double kShortMagnitude = 65536;

std::int64_t times(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || result > kLargestPart || result < -kLargestPart) {
    throw TooHard("its coefficients grow too long");
  }
  return result;
}

Rational reduced(std::int64_t numerator, std::int64_t denominator) {
  const std::int64_t common = std::gcd(numerator, denominator) * (denominator < 0 ? -1 : 1);
  return {times(numerator / common, 1), denominator / common};
}

void extend(Terms& terms, const Terms& more) {
  terms.insert(terms.end(), more.begin(), more.end());
}

bool comes_before(const Summand& a, const Summand& b) {
  const bool by_guards = a.factors == b.factors;
  return std::ranges::lexicographical_compare(
      by_guards ? a.guards : a.factors, by_guards ? b.guards : b.factors, tensor::TermOrder{});
}

}  // namespace

std::optional<Rational> Rational::of(double value) {
  const double scaled = value * kShortDenominator;
  if (!(std::abs(value) <= kShortMagnitude) || scaled != std::floor(scaled)) return std::nullopt;
  return reduced(static_cast<std::int64_t>(scaled), kShortDenominator);
}

Rational Rational::inverse() const {
  return numerator == 0 ? *this : reduced(denominator, numerator);
}

Rational operator+(Rational a, Rational b) {
  return reduced(times(a.numerator, b.denominator) + times(b.numerator, a.denominator),
                 times(a.denominator, b.denominator));
}

Rational operator*(Rational a, Rational b) {
  return reduced(times(a.numerator, b.numerator), times(a.denominator, b.denominator));
}

Term Summand::product() const {
  Terms parts = factors;
  parts.push_back(to_real(Term(coefficient.numerator)));
  if (coefficient.denominator != 1) parts.push_back(inverse(Term(coefficient.denominator)));
  return tensor::product(parts);
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  if (a.size() * b.size() > kMostSummands) throw TooHard("its products expand too far");
  Polynomial result;
  result.reserve(a.size() * b.size());
  for (const Summand& x : a) {
    for (const Summand& y : b) {
      Summand& both = result.emplace_back(x);
      both.coefficient = x.coefficient * y.coefficient;
      extend(both.factors, y.factors);
      extend(both.guards, y.guards);
      extend(both.variables, y.variables);
      extend(both.extents, y.extents);
    }
  }
  return result;
}

void append(Polynomial& polynomial, Polynomial more) {
  std::ranges::move(more, std::back_inserter(polynomial));
}

Polynomial collect(Polynomial polynomial) {
  for (Summand& summand : polynomial) {
    std::ranges::sort(summand.factors, tensor::TermOrder{});
    summand.guards = conjuncts(tensor::all_of(summand.guards));
  }
  std::ranges::sort(polynomial, comes_before);
  Polynomial result;
  for (Summand& summand : polynomial) {
    if (result.empty() || comes_before(result.back(), summand)) {
      result.push_back(std::move(summand));
    } else {
      result.back().coefficient = result.back().coefficient + summand.coefficient;
    }
  }
  std::erase_if(result, [](const Summand& summand) { return summand.coefficient.numerator == 0; });
  return result;
}

Term term_of(const Polynomial& polynomial) {
  Terms parts = {tensor::real(0)};
  for (const Summand& summand : polynomial) {
    parts.push_back(ite(tensor::all_of(summand.guards), summand.product(), tensor::real(0)));
  }
  return tensor::add(parts);
}

}  // namespace onnxsat::verify
