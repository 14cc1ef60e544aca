#pragma once

// What a proof took for granted, in words.

#include <string>
#include <string_view>
#include <vector>

#include "tensor/claim.h"

namespace onnxsat::verify {

constexpr std::string_view kFloatsAreReal =
    "floats are real numbers, which neither round nor overflow";
constexpr std::string_view kNothingIsInfinite = "no value is NaN or infinite";

std::string assumption_on_opaque(const tensor::Op& op);

// `rounding` is the largest share by which constants were let differ.
std::vector<std::string> assumptions_used(const tensor::Claim& claim, bool skips_undefined,
                                          double rounding);

}  // namespace onnxsat::verify
