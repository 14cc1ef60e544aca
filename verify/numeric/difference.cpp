// Each element is judged against its own scale. That is its magnitude, unless it is small because
// terms cancelled. Two things show that:
//
// - Large elements of both signs in every slice through it. A column of scores beside columns of
//   boxes has none, and neither have probabilities.
// - Noise in the first model moves it far. One run says little of one element, so it counts what
//   the run did to the elements of like magnitude, and to each slice through it: the least of
//   those.
//
// An element that noise moves far more than its likes has jumped: a rounding or a comparison
// tipped. Jumps raise no other element's tolerance. They allow a like number of others to jump.

#include "verify/numeric/difference.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace onnxsat::verify {
namespace {

using tensor::ElementType;
using tensor::Tensor;
using Numbers = std::vector<double>;

// A tolerance is this many times what noise does.
constexpr double kNoiseMultiple = 4;
// A jump is this many times the median move.
constexpr double kJumpMultiple = 64;
// A tensor is upset if this share of it moves by this share of its scale.
constexpr double kUpsetShare = 0.1;
// A slice with fewer elements says too little of the noise.
constexpr std::int64_t kLeastSlice = 8;

// As a share of an element's scale.
double floor_of(ElementType element) {
  switch (element) {
    case ElementType::float64:
      return 1e-6;  // Attributes such as epsilon have only 32 bits.
    case ElementType::float32:
      return 1e-4;
    case ElementType::float16:
      return 1e-2;
    default:
      return is_float(element) ? 5e-2 : 0;
  }
}

Numbers numbers_in(const Tensor& data) {
  Numbers numbers(data.count());
  const char* bytes = data.bytes().data();
  const bool is_float32 = data.element() == ElementType::float32;
  for (std::int64_t i = 0; double& number : numbers) {
    float value = 0;
    if (is_float32) std::memcpy(&value, bytes + i * sizeof value, sizeof value);
    number = is_float32 ? value : tensor::to_double(data.at(i));
    ++i;
  }
  return numbers;
}

// Infinite if they differ and one is not finite.
double distance(double one, double other) {
  if (one == other || (std::isnan(one) && std::isnan(other))) return 0;
  return std::isfinite(one) && std::isfinite(other) ? std::fabs(one - other) : HUGE_VAL;
}

// The largest of `sign` times the finite values in each slice: the elements that share an index.
class SliceMaxima {
 public:
  SliceMaxima(const Numbers& values, double sign, const Tensor::Sizes& sizes,
              std::int64_t least_slice) {
    const auto count = std::ssize(values);
    add_axis(values, sign, 1, count);
    std::int64_t stride = count;
    for (const std::int64_t size : sizes) {
      stride /= size;
      if (size > 1 && count / size >= least_slice) add_axis(values, sign, size, stride);
    }
  }

  // Over the slices through an element.
  [[nodiscard]] double least_at(std::int64_t position) const {
    double least = HUGE_VAL;
    for (const auto& [stride, maxima] : axes_)
      least = std::min(least, maxima[position / stride % maxima.size()]);
    return least;
  }

 private:
  void add_axis(const Numbers& values, double sign, std::int64_t size, std::int64_t stride) {
    Numbers& maxima = axes_.emplace_back(stride, Numbers(size)).second;
    for (const double* value = values.data(); value != values.data() + values.size();) {
      for (double& most : maxima) {
        for (const double* end = value + stride; value != end; ++value) {
          if (sign * *value > most && std::isfinite(*value)) most = sign * *value;
        }
      }
    }
  }

  std::vector<std::pair<std::int64_t, Numbers>> axes_;
};

// Numbers within a factor of 4 or so are alike. Zeros are like nothing else.
constexpr std::size_t kMagnitudes = 1024;
std::size_t magnitude_of(double value) {
  return std::bit_cast<std::uint64_t>(value) >> 53 & (kMagnitudes - 1);
}

// What one run with noise did.
struct Spread {
  Spread(const Numbers& expected, const Numbers& moved, double floor, double scale)
      : moves(expected.size()) {
    std::vector<Numbers> alike(kMagnitudes);
    std::size_t far = 0;
    for (std::size_t i = 0; i < moves.size(); ++i) {
      moves[i] = distance(expected[i], moved[i]);
      alike[magnitude_of(expected[i])].push_back(moves[i]);
      if (moves[i] > (floor > 0 ? kUpsetShare * scale : 0)) ++far;
    }
    is_upset = static_cast<double>(far) > kUpsetShare * static_cast<double>(moves.size());
    Numbers medians(kMagnitudes);
    for (std::size_t i = 0; i < kMagnitudes; ++i) {
      if (alike[i].empty() || floor == 0) continue;
      const auto middle = alike[i].begin() + (std::ssize(alike[i]) - 1) / 2;
      std::ranges::nth_element(alike[i], middle);
      medians[i] = std::isfinite(*middle) ? *middle : 0;
    }
    drifts = moves;
    for (std::size_t i = 0; i < moves.size(); ++i) {
      const std::size_t magnitude = magnitude_of(expected[i]);
      if (moves[i] <= std::fmax(kJumpMultiple * medians[magnitude],
                                std::fmin(floor * std::fabs(expected[i]), 1e300))) {
        by_magnitude[magnitude] = std::max(by_magnitude[magnitude], moves[i]);
        continue;
      }
      drifts[i] = 0;
      ++jumps;
      // What takes another's place in a sorted list may be anything.
      const bool is_far = floor == 0 || moves[i] > kUpsetShare * scale;
      reach = std::max(reach, kNoiseMultiple * (moves[i] + (is_far ? scale : moves[i])));
    }
  }

  Numbers moves;
  // The same without the jumps, and the largest for each magnitude.
  Numbers drifts;
  Numbers by_magnitude = Numbers(kMagnitudes);
  std::size_t jumps = 0;
  // How far others may jump.
  double reach = 0;
  bool is_upset = false;
};

}  // namespace

Difference::Difference(Tensor expected, Tensor actual, const Leeway& leeway)
    : expected_(std::move(expected)), actual_(std::move(actual)) {
  if (expected_.element() != actual_.element() || expected_.sizes() != actual_.sizes()) {
    mismatch_ =
        fmt::format("is {} rather than {}", to_string(actual_.type()), to_string(expected_.type()));
  } else if (is_float(expected_.element())) {
    compare_floats(leeway);
  } else if (expected_ != actual_) {
    compare_exactly();
  }
}

template <typename Tolerance>
void Difference::excuse(const Tolerance& tolerance_at) {
  for (Element& suspect : suspects_) {
    suspect.tolerance = std::max(suspect.tolerance, tolerance_at(suspect.position));
    if (suspect.position == largest_.position)
      largest_.tolerance = std::max(largest_.tolerance, suspect.tolerance);
  }
  std::erase_if(suspects_,
                [](const Element& suspect) { return suspect.error <= suspect.tolerance; });
}

void Difference::compare_floats(const Leeway& leeway) {
  const Numbers wanted = numbers_in(expected_);
  const bool is_half = expected_.element() == ElementType::float16;
  for (const double value : wanted) {
    // One masked logit would otherwise set the scale.
    if (std::fabs(value) < (is_half ? 6e4 : 1e9)) scale_ = std::max(scale_, std::fabs(value));
  }
  is_void_ = !wanted.empty() &&
             std::ranges::none_of(wanted, [](double value) { return std::isfinite(value); });
  if (expected_.bytes() == actual_.bytes()) return;
  const Numbers got = numbers_in(actual_);
  const double share = leeway.share.value_or(floor_of(expected_.element()));
  const auto tolerance_of = [&](double value) {
    if (leeway.share) return share * std::max({std::fabs(value), scale_, 1.0});
    // Kernels may flush denormals, and a zero is as likely as not a sum that a Relu cut off.
    return std::max(share * (value == 0 ? 0.1 * scale_ : std::fabs(value)), is_half ? 6e-5 : 1e-30);
  };
  for (std::int64_t i = 0; i < std::ssize(wanted); ++i) {
    const double error = distance(wanted[i], got[i]);
    const bool is_number = std::isfinite(wanted[i]);
    // Where float16 overflows depends on which nodes the runtime computes in float32.
    const bool may_be_anything = leeway.only_finite || (is_half && !leeway.keeps_finite);
    if (error == 0 || (may_be_anything && !is_number)) continue;
    const Element element{i, error, is_number ? tolerance_of(wanted[i]) : 0};
    if (error > element.tolerance) suspects_.push_back(element);
    if (std::isfinite(error)) {
      if (error > largest_.error) largest_ = element;
    } else if (leeway.keeps_finite && is_number && mismatch_.empty()) {
      mismatch_ = fmt::format("has {:g} rather than {:g} at element {}", got[i], wanted[i], i);
    }
  }
  if (suspects_.empty() || leeway.share) return;
  const SliceMaxima above(wanted, 1, expected_.sizes(), 1);
  const SliceMaxima below(wanted, -1, expected_.sizes(), 1);
  excuse([&](std::int64_t i) { return share * std::min(above.least_at(i), below.least_at(i)); });
}

void Difference::compare_exactly() {
  if (!is_plain(expected_.element())) {
    mismatch_ = "has other elements";
    return;
  }
  for (std::int64_t i = 0; i < expected_.count(); ++i) {
    const double wanted = tensor::to_double(expected_.at(i));
    scale_ = std::max(scale_, std::fabs(wanted));
    if (expected_.at(i) == actual_.at(i)) continue;
    // A double cannot tell all large integers apart.
    suspects_.push_back({i, std::max(std::fabs(wanted - tensor::to_double(actual_.at(i))), 1.0)});
    if (suspects_.back().error > largest_.error) largest_ = suspects_.back();
  }
}

void Difference::learn(const Tensor& moved, bool is_capped) {
  if (moved.sizes() != expected_.sizes()) {
    was_reshaped_ = true;
    if (actual_.sizes() != expected_.sizes()) conclude();
    return;
  }
  if (!mismatch_.empty() || moved.element() != expected_.element()) return;
  const Numbers wanted = numbers_in(expected_);
  const double floor = floor_of(expected_.element());
  const Spread spread(wanted, numbers_in(moved), floor, scale_);
  const SliceMaxima slices(spread.drifts, 1, expected_.sizes(), kLeastSlice);
  // A handful of elements may all be small by chance.
  const double cap =
      is_capped && floor > 0 && expected_.count() >= kLeastSlice ? 10 * floor * scale_ : HUGE_VAL;
  excuse([&](std::int64_t i) {
    const double nearby =
        std::min(spread.by_magnitude[magnitude_of(wanted[i])], slices.least_at(i));
    return std::min(kNoiseMultiple * std::max(spread.moves[i], nearby), cap);
  });
  if (suspects_.size() <= 2 * (spread.jumps + 1))
    excuse([&](std::int64_t) { return std::min(spread.reach, cap); });
  is_unstable_ = suspects_.empty() && spread.is_upset && largest_.error > floor * scale_;
}

void Difference::conclude() {
  const bool has_new_nan = !mismatch_.empty() && !suspects_.empty();
  if (!is_excused() && was_reshaped_ && !has_new_nan && expected_.element() == actual_.element())
    is_unstable_ = true;
}

Difference::Element Difference::worst() const {
  return suspects_.empty() ? Element{} : std::ranges::max(suspects_, {}, &Element::error);
}

bool Difference::stands_out(double share) const {
  return !mismatch_.empty() ||
         worst().error > std::max(share, floor_of(expected_.element())) * scale_;
}

double Difference::tolerated_share() const { return scale_ > 0 ? worst().tolerance / scale_ : 0; }

std::string Difference::describe(bool with_tolerance) const {
  if (!mismatch_.empty()) return mismatch_;
  if (!is_float(expected_.element()))
    return fmt::format("differs in {} of {} elements", suspects_.size(), expected_.count());
  const auto [position, error, tolerance] = worst();
  if (!std::isfinite(error)) {
    return fmt::format("has {:g} rather than {:g} at element {}",
                       tensor::to_double(actual_.at(position)),
                       tensor::to_double(expected_.at(position)), position);
  }
  return fmt::format("differs by {:.3g}{}", error,
                     with_tolerance ? fmt::format(" (tolerance {:.3g})", tolerance) : "");
}

}  // namespace onnxsat::verify
