#pragma once

// The weights of a Resize along one axis. Proofs need not know them, so terms only name them.

#include <array>
#include <span>
#include <string_view>

#include "tensor/term.h"

namespace onnxsat::tensor {

constexpr std::array<std::string_view, 3> kResizeModes = {"nearest", "linear", "cubic"};
constexpr std::array<std::string_view, 4> kResizeOrigins = {"half_pixel", "pytorch_half_pixel",
                                                            "asymmetric", "align_corners"};
constexpr std::array<std::string_view, 4> kResizeRoundings = {"round_prefer_floor",
                                                              "round_prefer_ceil", "floor", "ceil"};

constexpr std::string_view kResampling = "resampling";
// The function of that name: the share of an input position in an output position. Its arguments
// are a position in each of the three lists above, the cubic coefficient, the input's and the
// output's size, and the two positions.
double resampling_weight(std::span<const Scalar> args);

}  // namespace onnxsat::tensor
