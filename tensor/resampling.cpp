#include "tensor/resampling.h"

#include <algorithm>
#include <cmath>

namespace onnxsat::tensor {
namespace {

// In float32, as runtimes have it, since the nearest element may turn on the last bit.
float source_position(std::string_view origin, float position, float before, float after) {
  const float scale = after / before;
  if (origin == "asymmetric") return position / scale;
  if (after == 1 && origin != "half_pixel") return 0;
  if (origin == "align_corners") return position * (before - 1) / (after - 1);
  return (position + 0.5F) / scale - 0.5F;
}

double nearest_position(std::string_view rounding, double source) {
  if (rounding == "floor") return std::floor(source);
  if (rounding == "ceil") return std::ceil(source);
  return rounding == "round_prefer_floor" ? std::ceil(source - 0.5) : std::floor(source + 0.5);
}

// Keys's kernel.
double cubic_kernel(double distance, double a) {
  const double d = std::abs(distance);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

}  // namespace

double resampling_weight(std::span<const Scalar> args) {
  const auto number = [&](std::size_t i) { return to_double(args[i]); };
  const auto choice = [&](std::size_t i) { return static_cast<std::size_t>(number(i)); };
  const auto single = [&](std::size_t i) { return static_cast<float>(number(i)); };
  const std::string_view mode = kResizeModes.at(choice(0));
  const double source =
      source_position(kResizeOrigins.at(choice(1)), single(7), single(4), single(5));
  const double input = number(6);
  const auto inside = [&](double position) {
    return std::max(std::min(position, number(4) - 1), 0.0);
  };
  if (mode == "nearest")
    return inside(nearest_position(kResizeRoundings.at(choice(2)), source)) == input ? 1 : 0;
  if (mode == "linear") return std::max(1 - std::abs(inside(source) - input), 0.0);
  double weight = 0;
  for (int offset = -1; offset <= 2; ++offset) {
    const double tap = std::floor(source) + offset;
    if (inside(tap) == input) weight += cubic_kernel(source - tap, number(3));
  }
  return weight;
}

}  // namespace onnxsat::tensor
