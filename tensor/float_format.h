#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "tensor/type.h"

namespace onnxsat::tensor {

// An IEEE binary format. encode and decode are for those of 16 bits.
struct FloatFormat {
  int exponent_bits;
  int fraction_bits;

  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] int infinity_bits() const { return ((1 << exponent_bits) - 1) << fraction_bits; }
  // The distance from 1 to the next number.
  [[nodiscard]] double epsilon() const { return std::ldexp(1.0, -fraction_bits); }
  [[nodiscard]] double least_normal() const { return std::ldexp(1.0, 1 - bias()); }

  [[nodiscard]] double decode(std::uint16_t bits) const {
    const int magnitude = bits & 0x7FFF;
    const double sign = bits == magnitude ? 1 : -1;
    if (magnitude >= infinity_bits()) return magnitude == infinity_bits() ? sign * HUGE_VAL : NAN;
    const int exponent = std::max(magnitude >> fraction_bits, 1);
    const int significand = magnitude - ((exponent - 1) << fraction_bits);
    return sign * std::ldexp(significand, exponent - bias() - fraction_bits);
  }

  // Rounds to the nearest, ties to even.
  [[nodiscard]] std::uint16_t encode(double value) const {
    if (std::isnan(value)) return infinity_bits() | 1 << (fraction_bits - 1);
    const int sign = std::signbit(value) ? 0x8000 : 0;
    const int power = std::max(std::ilogb(value), 1 - bias());
    if (power > bias()) return sign | infinity_bits();
    const double significand = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - power));
    return sign | (((power + bias() - 1) << fraction_bits) + static_cast<int>(significand));
  }
};

constexpr FloatFormat float_format(ElementType type) {
  if (type == ElementType::float16) return {5, 10};
  if (type == ElementType::bfloat16) return {8, 7};
  return type == ElementType::float32 ? FloatFormat{8, 23} : FloatFormat{11, 52};
}

}  // namespace onnxsat::tensor
