#include "frontend/normal/known_sizes.h"

#include <algorithm>
#include <cmath>

namespace onnxsat::frontend {
namespace {

using tensor::Term;
using tensor::TermKind;
using tensor::Terms;

// Bounds are kept within this, so that the product of two cannot overflow.
constexpr std::int64_t kLargestBound = INT32_MAX;
// No tensor whose sizes a model computes with has more elements; docs/sizes.md says so.
constexpr double kMostTensorElements = 2e9;
// Of this many dynamic sizes of one tensor, every product is noted.
constexpr std::size_t kMostFactors = 5;
constexpr std::int64_t kLargestDenominator = 1 << 20;

// A sum as its number and the rest; or a product so.
std::pair<std::int64_t, Term> without_number(Term term, TermKind kind) {
  const std::int64_t neutral = kind == TermKind::add ? 0 : 1;
  if (const auto number = term.as_integer()) return {*number, neutral};
  if (term.kind() != kind) return {neutral, term};
  Terms rest(term.args().begin(), term.args().end());
  const auto number = std::ranges::find(rest, TermKind::literal, &Term::kind);
  if (number == rest.end()) return {neutral, term};
  const std::int64_t value = number->as_integer().value_or(neutral);
  rest.erase(number);
  return {value, kind == TermKind::add ? add(rest) : product(rest)};
}

// A sum as a symbol that all its summands have, times the rest: batch * (length - 1).
std::optional<std::pair<Term, Term>> factored(Term sum) {
  for (const Term symbol : symbols_of(sum.args().back())) {
    const Term rest = floor_div_nonzero(sum, symbol);
    if (rest.size() < sum.size() && rest * symbol == sum) return std::pair(symbol, rest);
  }
  return std::nullopt;
}

bool is_modest(std::int64_t number) { return -kLargestBound <= number && number <= kLargestBound; }

}  // namespace

void KnownSizes::learn(Term condition) {
  const auto args = condition.args();
  if (condition.kind() == TermKind::conjunction) {
    for (const Term part : args) learn(part);
  } else if (condition.kind() == TermKind::negation && args[0].kind() == TermKind::equal) {
    const Term size = args[0].args()[0];
    if (args[0].args()[1] == Term(least(size))) raise(size, least(size) + 1);
  } else if (args.empty() || args[0].sort() != tensor::Sort::integer) {
    return;
  } else if (condition.kind() == TermKind::at_most) {
    raise(args[1] - args[0], 0);
    raise(args[1], least(args[0]));
  } else if (condition.kind() == TermKind::equal) {
    const std::pair equation(args[0], args[1]);
    if (!std::ranges::contains(equations_, equation)) equations_.push_back(equation);
    raise(args[0], least(args[1]));
    raise(args[1], least(args[0]));
  }
}

void KnownSizes::raise(Term term, std::int64_t bound) {
  if (term.as_integer() || !is_modest(bound) || least(term) >= bound) return;
  if (const auto [offset, rest] = without_number(term, TermKind::add); offset != 0) {
    if (is_modest(offset)) raise(rest, bound - offset);
    return;
  }
  least_[term] = bound;
  const auto args = term.args();
  const auto [factor, others] = without_number(term, TermKind::multiply);
  const auto is_size = [&](Term part) { return is_nonnegative(part); };
  const TermKind kind = term.kind();
  if (kind == TermKind::min) {
    for (const Term part : args) raise(part, bound);
  } else if (bound < 1) {
    return;
  } else if (factor > 1) {
    raise(others, (bound - 1) / factor + 1);
  } else if (kind == TermKind::floor_div && is_nonnegative(args[1])) {
    raise(args[1], 1);
    raise(args[0], bound * least(args[1]));
  } else if (kind == TermKind::multiply || kind == TermKind::broadcast) {
    if (!std::ranges::all_of(args, is_size)) return;
    for (const Term part : args) raise(part, 1);
  }
}

std::int64_t KnownSizes::least(Term term) const {
  std::int64_t best = term.bounds().least;
  if (least_.empty() || term.sort() != tensor::Sort::integer || term.as_integer())
    return std::min(best, kLargestBound);
  const auto [offset, rest] = without_number(term, TermKind::add);
  if (const auto found = least_.find(rest); found != least_.end() && is_modest(offset))
    best = std::max(best, found->second + offset);
  return std::min(std::max(best, least_from_parts(term)), kLargestBound);
}

// Each quotient in the difference becomes the fraction that is worst for it.
bool KnownSizes::is_at_most(Term a, Term b) const {
  const Term difference = b - a;
  if (difference.kind() != TermKind::add) return is_nonnegative(difference);
  Term numerator = 0;
  std::int64_t denominator = 1;
  for (const Term summand : difference.args()) {
    const auto [factor, rest] = without_number(summand, TermKind::multiply);
    const std::int64_t divisor =
        rest.kind() == TermKind::floor_div ? rest.args()[1].as_integer().value_or(0) : 0;
    if (divisor < 1 || divisor > kLargestDenominator / denominator) {
      numerator = numerator + denominator * summand;
      continue;
    }
    const Term dividend = rest.args()[0] - (factor > 0 ? divisor - 1 : 0);
    numerator = divisor * numerator + denominator * Term(factor) * dividend;
    denominator *= divisor;
  }
  return least(numerator) > -denominator;
}

std::int64_t KnownSizes::least_from_parts(Term term) const {
  std::vector<std::int64_t> parts;
  for (const Term part : term.args().subspan(term.kind() == TermKind::ite ? 1 : 0))
    parts.push_back(least(part));
  if (parts.empty()) return INT64_MIN;
  const auto [lowest, highest] = std::ranges::minmax(parts);
  const auto times = [](std::int64_t a, std::int64_t b) { return std::min(a * b, kLargestBound); };
  switch (term.kind()) {
    case TermKind::add:
      if (const auto factors = lowest < 0 ? factored(term) : std::nullopt) {
        const auto [first, second] = std::pair(least(factors->first), least(factors->second));
        if (first >= 0 && second >= 0) return times(first, second);
      }
      return is_modest(lowest) ? std::ranges::fold_left(parts, 0L, std::plus()) : INT64_MIN;
    case TermKind::multiply:
      return lowest >= 0 ? std::ranges::fold_left(parts, 1L, times) : INT64_MIN;
    case TermKind::floor_div:
      if (lowest < 0) return INT64_MIN;
      return parts[1] > 0 && term.args()[1] == Term(parts[1]) ? parts[0] / parts[1] : 0;
    case TermKind::max:
      return highest;
    case TermKind::min:
    case TermKind::broadcast:
    case TermKind::ite:
      return lowest;
    default:
      return INT64_MIN;
  }
}

void KnownSizes::learn_shape(const tensor::Shape& shape) {
  double most = kMostTensorElements;
  Terms factors;
  for (const Term size : shape) {
    raise(size, 0);
    const auto [number, rest] = without_number(size, TermKind::multiply);
    most /= std::max(std::abs(static_cast<double>(number)), 1.0);
    if (rest != Term(1) && factors.size() < kMostFactors) factors.push_back(rest);
  }
  Terms products = {1};
  for (const Term factor : factors) {
    for (std::size_t i = products.size(); i-- > 0;) {
      products.push_back(products[i] * factor);
      double& known = magnitudes_.try_emplace(products.back(), most).first->second;
      known = std::min(known, most);
    }
  }
}

// A bound on the absolute value. With `wide`, any product of sizes counts as one tensor's.
double KnownSizes::magnitude(Term term, bool wide) const {
  const auto [number, rest] = without_number(term, TermKind::multiply);
  const double factor = std::abs(static_cast<double>(number));
  if (rest == Term(1)) return factor;
  if (const auto found = magnitudes_.find(rest); found != magnitudes_.end())
    return factor * found->second;
  const TermKind kind = rest.kind();
  if (kind == TermKind::symbol) return factor * kMostTensorElements;
  std::vector<double> parts;
  for (const Term part : rest.args().subspan(kind == TermKind::ite ? 1 : 0))
    parts.push_back(magnitude(part, wide));
  if (parts.empty()) return HUGE_VAL;
  if (kind == TermKind::add) return factor * std::ranges::fold_left(parts, 0.0, std::plus());
  if (kind == TermKind::multiply && !wide)
    return factor * std::ranges::fold_left(parts, 1.0, std::multiplies());
  if (kind == TermKind::floor_div)
    return factor * (parts[0] / std::max(static_cast<double>(least(rest.args()[1])), 1.0) + 1);
  if (kind == TermKind::modulo && is_positive(rest.args()[1])) return factor * parts[1];
  return factor * std::ranges::max(parts);
}

bool KnownSizes::fits(Term term, tensor::ElementType element) const {
  if (term.sort() != tensor::Sort::integer) return true;
  const auto holds = [&](std::int64_t number) {
    return tensor::convert(number, element) == tensor::Scalar(number);
  };
  if (const auto number = term.as_integer()) return holds(*number);
  const bool is_signed = holds(-1);
  if (!is_signed && !is_nonnegative(term)) return false;
  const bool wide = element == tensor::ElementType::int64;
  const auto [lowest, highest] = term.bounds();
  if (!wide && holds(lowest) && holds(highest)) return true;
  const double limit = std::ldexp(1.0, bits_of(element) - (is_signed ? 1 : 0));
  return magnitude(term, wide) <= limit - 1;
}

}  // namespace onnxsat::frontend
