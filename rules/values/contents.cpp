// Each operator's effect says how ranges, NaNs and infinities pass through it. A float input may
// hold anything. Overflow counts where the bounds that are known lead to it; what has no bound is
// taken to be of a size that a model would compute with, since else every sum could overflow.

#include "rules/values/contents.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "tensor/float_format.h"
#include "tensor/magnitudes.h"

namespace onnxsat::rules {
namespace {

using namespace tensor;
using Operands = std::span<const Operand>;

constexpr double kOrdinaryMagnitude = 0x1p40;
constexpr double kDefaultEpsilon = 1e-5;
constexpr std::int64_t kMostScannedIntegers = 4096;
constexpr std::int64_t kSampled = 64;
constexpr std::int64_t kFewestIrregular = 4;
// Numbers that people write and that add up exactly have no more significant bits.
constexpr int kShortBits = 6;

bool is_short(double number) {
  int exponent = 0;
  const double scaled = std::ldexp(std::frexp(number, &exponent), kShortBits);
  return scaled == std::trunc(scaled) || number == std::trunc(number);
}

// Filters that people design repeat a few numbers, and often have short ones.
bool is_irregular(const Tensor& data) {
  const std::int64_t samples = std::min(data.count(), kSampled);
  std::set<double> long_numbers;
  for (std::int64_t i = 0; i < samples; ++i) {
    const double number = to_double(data.at(i * (data.count() / samples)));
    if (std::isfinite(number) && !is_short(number)) long_numbers.insert(std::abs(number));
  }
  return samples >= kFewestIrregular && 2 * std::ssize(long_numbers) > samples;
}

Contents finite_within(RealRange range) {
  return {.range = range, .may_be_nan = false, .may_be_infinite = false, .may_be_mask = false};
}

RealRange hull(RealRange a, RealRange b) {
  return {std::min(a.least, b.least), std::max(a.greatest, b.greatest)};
}

RealRange product_range(RealRange a, RealRange b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [least, greatest] =
      std::minmax({times(a.least, b.least), times(a.least, b.greatest), times(a.greatest, b.least),
                   times(a.greatest, b.greatest)});
  return {least, greatest};
}

RealRange quotient_range(RealRange a, const Contents& divisor) {
  const double clearance = clearance_of(divisor);
  if (clearance == 0) return {};
  const RealRange b = divisor.range;
  return product_range(a, {b.least >= 0 ? 1 / b.greatest : -1 / clearance,
                           b.greatest <= 0 ? 1 / b.least : 1 / clearance});
}

// What a Pad, a Table or a ConstantOfShape puts in.
Contents filling_of(const Op& op) {
  const AttributeValue* value = op.find("value");
  if (value == nullptr) return contents_of(Tensor::scalar(ElementType::float64, 0.0));
  if (const auto* data = std::get_if<Tensor>(value)) return contents_of(*data);
  const auto* term = std::get_if<Term>(value);
  if (term == nullptr) return {};
  if (const auto number = evaluate(*term))
    return contents_of(Tensor::scalar(ElementType::float64, to_double(*number)));
  Contents formula = finite_within({});
  formula.constant = true;
  return formula;
}

// Nothing has checked how many operands an opaque operator has.
std::vector<RealRange> ranges_of(const Op& op, Operands operands) {
  std::vector<RealRange> ranges;
  for (const Operand& operand : operands) ranges.push_back(operand.contents.range);
  if (op.definition == nullptr && ranges.size() < 2) ranges.resize(2);
  return ranges;
}

double epsilon_of(const Op& op) {
  const AttributeValue* value = op.find("epsilon");
  if (value == nullptr) return kDefaultEpsilon;
  const auto* term = std::get_if<Term>(value);
  return term != nullptr ? term->as_real().value_or(0) : 0;
}

bool is_defined_at(const Op& op, Operands operands, std::size_t position, double point) {
  const Traits& traits = traits_of(op);
  std::vector<RealRange> ranges = ranges_of(op, operands);
  ranges[position] = {point, point};
  return traits.range != nullptr && traits.range(op, ranges).is_bounded();
}

bool is_zero(const Contents& contents) {
  return contents.constant && contents.range.magnitude() == 0;
}

// A shift makes another exact number of each exact zero.
Grain shifted(Grain grain, const Contents& shift) {
  if (grain == Grain::generic || is_zero(shift)) return grain;
  if (!shift.constant) return std::min(grain, shift.grain);
  if (grain != Grain::summed || !shift.irregular) return Grain::exact;
  return shift.may_be_zero ? Grain::summed : Grain::generic;
}

// Added to scores, it leaves each as it is or swamps it.
bool is_like_mask(const Contents& x) {
  constexpr double kSwamping = -1e4;
  return x.grain == Grain::exact && x.range.greatest == 0 && x.range.least <= kSwamping &&
         (x.may_be_mask || x.range.is_bounded());
}

class Transfer {
 public:
  Transfer(const Op& op, Operands operands, ElementType element)
      : op_(op), traits_(traits_of(op)), operands_(operands), element_(element) {
    for (std::size_t i = 0; i < operands.size() && std::cmp_less(i, traits_.data_operands); ++i) {
      if (is_float(operands[i].element) || traits_.effect == Effect::converts)
        data_.push_back(operands[i].contents);
    }
    if (traits_.effect == Effect::fills) data_.push_back(filling_of(op));
  }

  [[nodiscard]] Contents run() const {
    if (traits_.effect == Effect::unknown) return {};
    if (traits_.effect == Effect::ignores || data_.empty()) return finite_within({});
    Contents result = std::ranges::fold_left(std::span(data_).subspan(1), data_[0], either_of);
    if (!copies()) compute(result);
    result.constant = std::ranges::all_of(operands_, [](const Operand& operand) {
      return operand.contents.constant || operand.element == ElementType::undefined;
    });
    result.may_be_infinite &= !result.range.is_bounded();
    result.may_be_mask &= result.may_be_infinite;
    return result;
  }

 private:
  [[nodiscard]] bool copies() const {
    if (traits_.effect == Effect::converts) return fits_in(operands_[0].element, element_);
    return traits_.effect <= Effect::overwrites && traits_.range == nullptr;
  }

  void compute(Contents& result) const {
    result.range = representable(range(ranges_of(op_, operands_)));
    result.grain = grain(result.range);
    result.irregular = result.constant && std::ranges::any_of(data_, &Contents::irregular);
    const bool keeps_magnitudes = traits_.effect == Effect::selects && op_.attributes.empty();
    result.least = keeps_magnitudes ? result.least : result.range.clearance();
    result.may_be_zero = result.range.clearance() == 0;
    result.may_be_nan |= traits_.rounds() && result.may_be_infinite;
    // Infinity over its own spread is NaN.
    if (traits_.effect == Effect::normalizes &&
        std::ranges::all_of(data_ | std::views::drop(1), &Contents::is_finite))
      result.may_be_infinite = false;
    result.may_be_infinite |= overflows();
    // A variance or an epsilon of 0.
    if (traits_.gain != nullptr || traits_.effect == Effect::normalizes) {
      if (!std::isfinite(gain_of(op_, operands_, 0)) && result.is_finite())
        result.may_be_nan = true;
    } else if (const auto edge = edge_of(op_, operands_)) {
      meet_edge(*edge, result);
    }
  }

  void meet_edge(std::size_t position, Contents& result) const {
    const Contents& operand = operands_[position].contents;
    if (operand.range.least < 0 && traits_.effect != Effect::divides)
      result.may_be_nan |= !is_defined_at(op_, operands_, position, -1);
    if (clearance_of(operand) > 0 || is_defined_at(op_, operands_, position, 0)) return;
    result.may_be_infinite = result.may_be_mask = true;
    result.may_be_nan |= traits_.effect == Effect::divides;
  }

  [[nodiscard]] RealRange range(std::span<const RealRange> ranges) const {
    if (traits_.range != nullptr) return traits_.range(op_, ranges);
    if (operands_.size() != 2) return {};
    if (traits_.effect == Effect::divides) return quotient_range(ranges[0], operands_[1].contents);
    if (traits_.effect != Effect::multiplies) return {};
    if (operands_[0].identity != operands_[1].identity) return product_range(ranges[0], ranges[1]);
    const RealRange magnitudes = {ranges[0].clearance(), ranges[0].magnitude()};
    return product_range(magnitudes, magnitudes);
  }

  [[nodiscard]] double largest_finite() const {
    const FloatFormat format = float_format(element_);
    return std::ldexp(2 - format.epsilon(), format.bias());
  }

  // A bound that the type cannot hold has overflowed, or underflowed to 0.
  [[nodiscard]] RealRange representable(RealRange range) const {
    if (!(range.least <= range.greatest)) return {};
    const double limit = largest_finite();
    const double tiny = float_format(element_).least_normal() * float_format(element_).epsilon();
    const auto lower = [&](double bound) {
      if (bound < -limit) return -HUGE_VAL;
      return bound > 0 && bound < tiny ? 0 : std::min(bound, limit);
    };
    return {lower(range.least), -lower(-range.greatest)};
  }

  [[nodiscard]] bool overflows() const {
    if (!traits_.rounds() && traits_.effect != Effect::converts) return false;
    std::vector<RealRange> ranges = ranges_of(op_, operands_);
    const bool is_informative = range(std::vector(ranges.size(), RealRange{1, 1})).is_bounded();
    for (RealRange& bounds : ranges) {
      if (std::isinf(bounds.least)) bounds.least = std::min(bounds.greatest, -kOrdinaryMagnitude);
      if (std::isinf(bounds.greatest)) bounds.greatest = std::max(bounds.least, kOrdinaryMagnitude);
    }
    const double factor = traits_.effect == Effect::weighs ? ranges[1].magnitude() : 1;
    const double reached =
        is_informative ? range(ranges).magnitude() : ranges[0].magnitude() * factor;
    return !(reached <= largest_finite() * (1 + float_format(element_).epsilon() / 2));
  }

  [[nodiscard]] Grain grain(RealRange range) const {
    using enum Grain;
    std::vector<Grain> computed;
    for (const Contents& operand : data_) {
      if (!operand.constant) computed.push_back(operand.grain);
    }
    if (computed.empty() || rounds_by_adding(op_, operands_)) return exact;
    const auto [finest, coarsest] = std::ranges::minmax(computed);
    const auto biased = [&](Grain sums) {
      return data_.size() > 2 ? shifted(sums, data_[2]) : sums;
    };
    switch (traits_.effect) {
      case Effect::weighs: {
        const bool is_learned =
            std::ranges::any_of(data_ | std::views::take(2), &Contents::irregular);
        return coarsest == exact && !is_learned ? exact : biased(summed);
      }
      case Effect::normalizes:
        return biased(summed);
      case Effect::adds: {
        if (computed.size() == 2 && coarsest != exact && std::ranges::any_of(data_, is_like_mask))
          return noisy;
        // The difference of two values may be an exact 0.
        Grain sum = computed.size() > 1 && coarsest == generic ? summed : finest;
        for (const Contents& term : data_) sum = term.constant ? shifted(sum, term) : sum;
        return sum;
      }
      case Effect::multiplies:
      case Effect::divides:
        // A value over its own maximum is exactly 1.
        if (traits_.effect == Effect::divides && !data_.back().constant) return exact;
        if (computed.size() > 1) return std::min(coarsest, noisy);
        return std::ranges::all_of(data_, &Contents::may_be_zero) ? std::min(finest, summed)
                                                                  : finest;
      default:
        return has_no_exact_value_but_zero(range) ? std::min(finest, noisy) : exact;
    }
  }

  // It may sit exactly on a bound, and on what it makes of 0.
  [[nodiscard]] bool has_no_exact_value_but_zero(RealRange range) const {
    const auto is_open = [](double bound) { return bound == 0 || std::isinf(bound); };
    if (!is_open(range.least) || !is_open(range.greatest)) return false;
    if (traits_.effect == Effect::curves) return traits_.zeros == Zeros::at_zero;
    const auto adds_a_value = [](const Contents& x) { return x.constant && !is_zero(x); };
    return (traits_.effect == Effect::selects || traits_.effect == Effect::overwrites) &&
           std::ranges::none_of(data_, adds_a_value);
  }

  const Op& op_;
  const Traits& traits_;
  Operands operands_;
  ElementType element_;
  // Of the operands whose values reach the result.
  std::vector<Contents> data_;
};

Contents contents_of_integers(const Tensor& data) {
  Contents result = contents_of_input(data.element());
  if (!is_plain(data.element()) || data.count() == 0 || data.count() > kMostScannedIntegers)
    return result;
  result.range = {HUGE_VAL, -HUGE_VAL};
  for (std::int64_t i = 0; i < data.count(); ++i)
    result.range = hull(result.range, {to_double(data.at(i)), to_double(data.at(i))});
  return result;
}

Contents contents_of_floats(const Tensor& data) {
  const Magnitudes found = magnitudes_of(data);
  if (std::isnan(found.largest)) return {};
  const double nearest = found.has_zero ? 0 : found.least;
  const bool is_infinite = std::isinf(found.largest);
  return {.range = {found.has_negative ? -found.largest : nearest,
                    found.has_positive || !found.has_negative ? found.largest : -nearest},
          .least = found.largest == 0 ? HUGE_VAL : found.least,
          .may_be_zero = found.has_zero || data.count() == 0,
          .may_be_nan = false,
          .may_be_infinite = is_infinite,
          .may_be_mask = is_infinite,
          .irregular = is_irregular(data)};
}

}  // namespace

Contents contents_of(const Tensor& data) {
  Contents result =
      is_float(data.element()) ? contents_of_floats(data) : contents_of_integers(data);
  result.constant = true;
  return result;
}

Contents contents_of_input(ElementType element) {
  if (element == ElementType::boolean) return finite_within({0, 1});
  return is_integer(element) ? finite_within({}) : Contents{.may_be_mask = false};
}

Contents contents_of_result(const Op& op, Operands operands, ElementType result) {
  if (is_float(result)) return Transfer(op, operands, result).run();
  return is_plain(result) ? contents_of_input(result) : Contents();
}

Contents either_of(const Contents& a, const Contents& b) {
  // Zeros among noisy values leave them noisy.
  const auto grain = [](const Contents& side) { return is_zero(side) ? Grain::noisy : side.grain; };
  return {.range = hull(a.range, b.range),
          .least = std::min(a.least, b.least),
          .may_be_zero = a.may_be_zero || b.may_be_zero,
          .may_be_nan = a.may_be_nan || b.may_be_nan,
          .may_be_infinite = a.may_be_infinite || b.may_be_infinite,
          .may_be_mask = a.may_be_mask || b.may_be_mask,
          .constant = a.constant && b.constant,
          .irregular = a.irregular && b.irregular,
          .grain = a.constant && b.constant ? Grain::exact : std::min(grain(a), grain(b))};
}

double clearance_of(const Contents& contents) {
  return std::max(contents.range.clearance(), contents.may_be_zero ? 0 : contents.least);
}

bool may_cancel_exactly(const Op& op, Operands operands) {
  const Traits& traits = traits_of(op);
  const auto is_exact = [](const Operand& x) { return x.contents.grain == Grain::exact; };
  if (!std::ranges::all_of(operands, is_exact)) return false;
  if (traits.effect == Effect::curves) return traits.zeros == Zeros::anywhere;
  if (traits.effect != Effect::adds && traits.effect != Effect::weighs) return false;
  // No sum of learned weights is exact.
  const auto is_learned = [](const Operand& x) { return x.contents.irregular; };
  if (traits.effect == Effect::weighs &&
      std::ranges::any_of(operands | std::views::take(2), is_learned))
    return false;
  const std::vector<RealRange> ranges = ranges_of(op, operands);
  const bool subtracts =
      traits.range != nullptr &&
      traits.range(op, std::vector(ranges.size(), RealRange{1, 1})).greatest <= 0;
  return subtracts || std::ranges::any_of(ranges, [](RealRange range) { return range.least < 0; });
}

bool rounds_by_adding(const Op& op, Operands operands) {
  return traits_of(op).effect == Effect::adds &&
         std::ranges::any_of(operands, [](const Operand& x) {
           const double clearance = x.contents.constant ? clearance_of(x.contents) : 0;
           return is_float(x.element) && x.contents.range.is_bounded() &&
                  clearance * clearance * float_format(x.element).epsilon() > 1;
         });
}

std::optional<std::size_t> edge_of(const Op& op, Operands operands) {
  const int edge = traits_of(op).edge;
  if (edge < 0 || edge >= std::ssize(operands)) return std::nullopt;
  const bool is_smooth =
      is_defined_at(op, operands, edge, 0) && is_defined_at(op, operands, edge, -1);
  return is_smooth ? std::nullopt : std::optional<std::size_t>(edge);
}

double gain_of(const Op& op, Operands operands, std::size_t position) {
  const Traits& traits = traits_of(op);
  const std::vector<RealRange> ranges = ranges_of(op, operands);
  if (traits.gain != nullptr && position == 0) return traits.gain(op, ranges);
  if (position > 1 || ranges.size() < 2) return 1;
  // Data that has no bound scales the result as it does the error.
  const RealRange other = ranges[1 - position];
  const double factor = other.is_bounded() ? other.magnitude() : 1;
  if (traits.effect == Effect::multiplies || traits.effect == Effect::weighs) return factor;
  if (position != 0 || operands.size() < 2) return 1;
  if (traits.effect == Effect::divides) return 1 / clearance_of(operands[1].contents);
  return traits.effect == Effect::normalizes ? factor / std::sqrt(epsilon_of(op)) : 1;
}

}  // namespace onnxsat::rules
