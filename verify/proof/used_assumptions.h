#pragma once

// What a proof took for granted, in words.

#include <string>
#include <vector>

#include "tensor/claim.h"

namespace onnxsat::verify {

// `rounding` is the largest share by which constants were let differ.
std::vector<std::string> assumptions_used(const tensor::Claim& claim, bool skips_undefined,
                                          double rounding);

}  // namespace onnxsat::verify
