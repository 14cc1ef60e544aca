#pragma once

#include <string>
#include <string_view>

#include "tensor/claim.h"

namespace onnxsat::verify {

// Adds to a claim a condition on its inputs' dimensions ("P == N1 or P == 1", "D % 2 == 0") or on
// an input's elements ("all(scale >= 0)"). Throws Error, with the place in the text.
void add_assumption(tensor::Claim& claim, std::string_view text);

// A fact as add_assumption() reads it.
std::string to_string(const tensor::Claim& claim, const tensor::ElementFact& fact);

}  // namespace onnxsat::verify
