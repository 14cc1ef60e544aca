#include "verify/algebra/nearness.h"

#include <algorithm>
#include <cmath>

namespace onnxsat::verify {
namespace {

// Among fractions with more digits than a float has, one is near to any number.
constexpr double kFractionDensity = 1.0 / 64;
constexpr std::int64_t kLongestDenominator = 255;

struct LikeSummands {
  Terms factors;
  Terms guards;
  Polynomial members;
  double total = 0;
  double magnitude = 0;
};

}  // namespace

bool Nearness::accepts(double difference, double magnitude) {
  if (!std::isfinite(magnitude) || std::abs(difference) > share_ * magnitude) return false;
  if (difference != 0) largest_used_ = std::max(largest_used_, std::abs(difference) / magnitude);
  return true;
}

std::optional<Rational> Nearness::fraction(Term literal) {
  const double value = literal.as_real().value_or(0);
  if (Rational::of(value)) return std::nullopt;
  for (std::int64_t denominator = 1; denominator <= kLongestDenominator; ++denominator) {
    const auto scale = static_cast<double>(denominator);
    const double numerator = std::round(value * scale);
    if (!(std::abs(numerator) * scale * share_ <= kFractionDensity)) break;
    if (accepts(numerator / scale - value, std::abs(value)))
      return Rational{static_cast<std::int64_t>(numerator)} * Rational{denominator}.inverse();
  }
  return std::nullopt;
}

Polynomial Nearness::without_rounding_errors(const Polynomial& polynomial) {
  std::vector<LikeSummands> groups;
  for (const Summand& summand : polynomial) {
    double number = static_cast<double>(summand.coefficient.numerator) /
                    static_cast<double>(summand.coefficient.denominator);
    Terms unknowns;
    for (const Term factor : summand.factors) {
      const bool is_closed = traits(factor).symbols.empty() && traits(factor).tensors.empty();
      if (const auto value = is_closed ? evaluate(factor) : std::nullopt) {
        number *= tensor::to_double(*value);
      } else {
        unknowns.push_back(factor);
      }
    }
    auto group = std::ranges::find_if(groups, [&](const LikeSummands& other) {
      return other.factors == unknowns && other.guards == summand.guards;
    });
    if (group == groups.end()) group = groups.insert(group, {unknowns, summand.guards});
    group->members.push_back(summand);
    group->total += number;
    group->magnitude += std::abs(number) / 2;
  }
  Polynomial rest;
  for (LikeSummands& group : groups) {
    if (!accepts(group.total, group.magnitude)) append(rest, std::move(group.members));
  }
  return collect(std::move(rest));
}

}  // namespace onnxsat::verify
