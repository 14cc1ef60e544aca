#include "tensor/magnitudes.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace onnxsat::tensor {
namespace {

// Without their signs, floats are in the order of their bits.
template <typename Bits>
Magnitudes scan_bits(const Tensor& floats) {
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
  Bits largest = 0;
  Bits least = kMagnitude;
  // Less one, so that 0 comes last.
  Bits below_least = kMagnitude;
  Bits any_sign = 0;
  Bits all_signs = -1;
  const char* bytes = floats.bytes().data();
  const auto take = [&](std::int64_t position) {
    Bits bits = 0;
    std::memcpy(&bits, bytes + position * sizeof(Bits), sizeof(Bits));
    const Bits magnitude = bits & kMagnitude;
    largest = magnitude > largest ? magnitude : largest;
    least = magnitude < least ? magnitude : least;
    const Bits below = (magnitude - 1) & kMagnitude;
    below_least = below < below_least ? below : below_least;
    any_sign |= bits;
    all_signs &= bits;
  };
  // Whole blocks, so that the compiler vectorizes them.
  constexpr std::int64_t kBlock = 256;
  const std::int64_t count = floats.count();
  std::int64_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
    for (std::int64_t i = 0; i < kBlock; ++i) take(done + i);
  }
  for (; done < count; ++done) take(done);
  const auto number = [&](Bits bits) {
    const std::string_view view(reinterpret_cast<const char*>(&bits), sizeof(bits));
    return to_double(Tensor(floats.element(), {}, view, nullptr).at(0));
  };
  return {.largest = number(largest),
          .least = largest == 0 ? 0 : number(static_cast<Bits>(below_least + 1)),
          .has_zero = least == 0,
          .has_negative = any_sign < 0,
          .has_positive = all_signs >= 0};
}

}  // namespace

Magnitudes magnitudes_of(const Tensor& floats) {
  const int bits = bits_of(floats.element());
  if (bits == 16) return scan_bits<std::int16_t>(floats);
  return bits == 32 ? scan_bits<std::int32_t>(floats) : scan_bits<std::int64_t>(floats);
}

}  // namespace onnxsat::tensor
