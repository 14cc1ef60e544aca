#include "verify/numeric/difference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace onnxsat::verify {
namespace {

using tensor::ElementType;
using tensor::Tensor;

// As a share of the result's scale.
double floor_of(ElementType element) {
  switch (element) {
    case ElementType::float64:
      return 1e-6;  // Attributes such as epsilon have only 32 bits.
    case ElementType::float32:
      return 1e-4;
    case ElementType::float16:
      return 1e-2;
    default:
      return 5e-2;
  }
}

double element_at(const Tensor& data, std::int64_t position) {
  if (data.element() != ElementType::float32) return tensor::to_double(data.at(position));
  float value = 0;
  std::memcpy(&value, data.bytes().data() + position * sizeof value, sizeof value);
  return value;
}

void compare_floats(const Tensor& expected, const Tensor& actual, bool only_finite,
                    Difference& found) {
  const std::int64_t count = expected.count();
  // One masked logit would otherwise excuse every other element.
  const double mask_level = expected.element() == ElementType::float16 ? 6e4 : 1e9;
  double scale = 0;
  bool has_finite = false;
  for (std::int64_t i = 0; i < count; ++i) {
    const double magnitude = std::fabs(element_at(expected, i));
    if (magnitude < mask_level) scale = std::max(scale, magnitude);
    has_finite = has_finite || std::isfinite(magnitude);
  }
  const double share = floor_of(expected.element());
  found.is_float = true;
  found.is_void = count > 0 && !has_finite;
  found.scale = std::max(found.scale, scale);
  found.floor = share * found.scale;
  if (expected.bytes() == actual.bytes()) return;
  for (std::int64_t i = 0; i < count; ++i) {
    const double wanted = element_at(expected, i);
    const double got = element_at(actual, i);
    if (wanted == got || (std::isnan(wanted) && std::isnan(got))) continue;
    if (only_finite && !std::isfinite(wanted)) continue;
    if (!std::isfinite(wanted) || !std::isfinite(got)) {
      if (found.mismatch.empty())
        found.mismatch = fmt::format("has {:g} rather than {:g} at element {}", got, wanted, i);
      continue;
    }
    const double error = std::fabs(wanted - got);
    found.largest = std::max(found.largest, error);
    // Kernels may flush denormals to zero.
    if (error <= std::max(share * std::max(scale, std::fabs(wanted)), 1e-37)) continue;
    found.largest_above_floor = std::max(found.largest_above_floor, error);
    ++found.differing;
  }
}

void compare_exactly(const Tensor& expected, const Tensor& actual, Difference& found) {
  if (expected == actual) return;
  if (!is_plain(expected.element())) {
    found.mismatch = "has other elements";
    return;
  }
  for (std::int64_t i = 0; i < expected.count(); ++i) {
    found.scale = std::max(found.scale, std::fabs(element_at(expected, i)));
    if (expected.at(i) == actual.at(i)) continue;
    // A double cannot tell all large integers apart.
    const double error = std::max(std::fabs(element_at(expected, i) - element_at(actual, i)), 1.0);
    found.largest_above_floor = found.largest = std::max(found.largest, error);
    ++found.differing;
  }
}

}  // namespace

Difference difference(std::span<const Tensor> expected, std::span<const Tensor> actual,
                      bool only_finite) {
  if (expected.size() != actual.size()) {
    return {fmt::format("holds {} tensors rather than {}", actual.size(), expected.size())};
  }
  Difference found;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (expected[i].element() != actual[i].element() || expected[i].sizes() != actual[i].sizes()) {
      return {fmt::format("is {} rather than {}", to_string(actual[i].type()),
                          to_string(expected[i].type()))};
    }
    found.count += expected[i].count();
    if (is_float(expected[i].element())) {
      compare_floats(expected[i], actual[i], only_finite, found);
    } else {
      compare_exactly(expected[i], actual[i], found);
    }
  }
  return found;
}

}  // namespace onnxsat::verify
