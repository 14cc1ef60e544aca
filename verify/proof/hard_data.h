#pragma once

// Data on which floats do badly: what kinds there are, and which are tried together.

#include <cstdint>
#include <string>
#include <vector>

#include "verify/proof/instance.h"

namespace onnxsat::verify {

// For a magnitude m.
enum class Texture : std::uint8_t {
  ordinary,  // from 0.25 to 2, with either sign
  above,     // within 1 of m
  below,     // within 1 of -m
  flat,      // m, or very nearly
  wide,      // m times ordinary
  tiny,      // ordinary over m
  spiky,     // zeros, but for a few that are wide
};

struct DataPlan {
  double magnitude;
  // One for each of the rule's float operands.
  std::vector<Texture> textures;

  [[nodiscard]] bool treats_all_alike() const;
};

// Those that treat all operands alike come first, and then the milder before the harsher.
// `is_parameter` says by operand whether it is a constant or a scalar.
std::vector<DataPlan> plan_hard_data(const std::vector<bool>& is_parameter,
                                     tensor::ElementType element);

std::vector<double> draw_hard_data(Texture texture, double magnitude, std::int64_t count,
                                   Random& random);

// "near -1013".
std::string describe(Texture texture, double magnitude);

}  // namespace onnxsat::verify
