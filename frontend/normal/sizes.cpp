#include "frontend/normal/sizes.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "tensor/float_format.h"

namespace onnxsat::frontend {
namespace {

using tensor::Term;
using tensor::TermKind;
using tensor::Terms;

// Exporters write either of these for "to the end", and runtimes read them so.
bool is_past_the_end(std::int64_t bound) {
  return bound == INT32_MAX || bound >= tensor::kSizeBound;
}

// A bound that counts from the end if it is negative, brought into [lowest, highest].
Term clamp_bound(Term size, Term bound, std::int64_t lowest, Term highest,
                 const KnownSizes& known) {
  if (const auto number = bound.as_integer()) {
    if (is_past_the_end(*number)) return highest;
    if (*number <= -tensor::kSizeBound) return highest == size ? Term(0) : min(lowest, highest);
    if (*number == 0 && highest == size) return 0;
  }
  const Term from_start = known.is_at_most(bound, highest) ? bound : min(bound, highest);
  if (known.is_nonnegative(bound)) return from_start;
  // Written so that x[1:] and x[:-1] get the same size.
  const Term from_end =
      highest == size ? size - min(-bound, size) : min(max(size + bound, lowest), highest);
  return ite(less(bound, 0), from_end, from_start);
}

struct Monomial {
  std::int64_t coefficient = 1;
  Terms factors;
};

Monomial monomial_of(Term term) {
  Monomial result;
  const bool is_product = term.kind() == TermKind::multiply;
  for (const Term factor : is_product ? term.args() : std::span<const Term>(&term, 1)) {
    if (const auto number = factor.as_integer()) {
      result.coefficient *= *number;
    } else {
      result.factors.push_back(factor);
    }
  }
  return result;
}

Terms summands_of(Term term) {
  if (term.kind() != TermKind::add) return {term};
  return {term.args().begin(), term.args().end()};
}

// Removes what two lists have in common.
void cancel(Terms& above, Terms& below) {
  std::erase_if(below, [&](Term factor) {
    const auto found = std::ranges::find(above, factor);
    if (found == above.end()) return false;
    above.erase(found);
    return true;
  });
}

std::optional<Term> divide_monomial(Term term, Term divisor) {
  Monomial above = monomial_of(term);
  Monomial below = monomial_of(divisor);
  cancel(above.factors, below.factors);
  if (!below.factors.empty() || below.coefficient == 0) return std::nullopt;
  if (above.coefficient % below.coefficient != 0) return std::nullopt;
  return Term(above.coefficient / below.coefficient) * product(above.factors);
}

// Finds the quotient of two polynomials if either it or the divisor is a monomial.
std::optional<Term> divide_polynomial(Term total, Term divisor) {
  Term all = 0;
  for (const Term summand : summands_of(total)) {
    const auto part = divide_monomial(summand, summands_of(divisor).front());
    if (!part) continue;
    if (*part * divisor == total) return part;
    all = all + *part;
  }
  if (all * divisor == total) return all;
  return std::nullopt;
}

Monomial factors_of(const Terms& sizes) {
  Monomial result;
  Term coefficient = 1;
  for (const Term size : sizes) {
    const Monomial part = monomial_of(size);
    coefficient = coefficient * part.coefficient;
    result.factors.insert(result.factors.end(), part.factors.begin(), part.factors.end());
  }
  if (const auto number = coefficient.as_integer()) {
    result.coefficient = *number;
  } else {
    result.factors.push_back(coefficient);
  }
  return result;
}

}  // namespace

Term slice_start(Term size, Term start, std::int64_t step, const KnownSizes& known) {
  return clamp_bound(size, start, 0, step > 0 ? size : size - 1, known);
}

Term slice_count(Term size, Term clamped_start, Term end, std::int64_t step,
                 const KnownSizes& known) {
  if (step < 0) {
    const bool to_the_front = end.bounds().greatest <= -tensor::kSizeBound;
    if (to_the_front) return ceil_div(clamped_start + 1, -step);
    const Term stop = clamp_bound(size, end, -1, size - 1, known);
    return ceil_div(max(clamped_start - stop, 0), -step);
  }
  const Term stop = clamp_bound(size, end, 0, size, known);
  const bool ordered = clamped_start == Term(0) || stop == size;
  return ceil_div(ordered ? stop - clamped_start : max(stop - clamped_start, 0), step);
}

Term quotient(const Terms& sizes, const Terms& divisors) {
  Monomial above = factors_of(sizes);
  Monomial below = factors_of(divisors);
  cancel(above.factors, below.factors);
  const Term total = Term(above.coefficient) * product(above.factors);
  const Term symbolic = product(below.factors);
  if (const auto rest = divide_polynomial(total, symbolic)) {
    return floor_div(*rest, below.coefficient);
  }
  return floor_div(total, Term(below.coefficient) * symbolic);
}

std::optional<Terms> whole_factors(const Terms& before, const Terms& after) {
  Terms factors;
  for (std::size_t i = 0; i < before.size(); ++i) {
    const Term factor = before[i] == Term(0) ? 1 : quotient({after[i]}, {before[i]});
    if (factor.as_integer() < 1 || factor * before[i] != after[i]) return std::nullopt;
    factors.push_back(factor);
  }
  return factors;
}

std::string spelling_with_inferred(Terms sizes, std::size_t inferred) {
  sizes[inferred] = -1;
  return "Reshape" + to_string(sizes);
}

Term entry_or_copy(Term entry, Term copied) {
  const bool vanishes_too = quotient({copied}, {entry}) * entry == copied;
  return vanishes_too ? entry : ite(equal(entry, 0), copied, entry);
}

double absent_clip_bound(tensor::ElementType element, int opset) {
  // Before opset 12 it clips float16 as float32.
  if (!is_float(element) || (element == tensor::ElementType::float16 && opset < 12))
    return HUGE_VAL;
  const tensor::FloatFormat format = tensor::float_format(element);
  return std::ldexp(2 - format.epsilon(), format.bias());
}

Terms equal_parts(Term size, std::int64_t parts, int opset) {
  const Term each = opset >= 18 ? ceil_div(size, parts) : floor_div(size, parts);
  Terms result(static_cast<std::size_t>(parts), each);
  if (opset >= 18) result.back() = size - Term(parts - 1) * each;
  return result;
}

}  // namespace onnxsat::frontend
