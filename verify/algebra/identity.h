#pragma once

#include "verify/smt/formula.h"

namespace onnxsat::verify {

// Whether a number is 0 once it is multiplied out, with exact fractions for its literals. All but
// sums and products are unknowns. Throws TooHard.
bool is_identically_zero(Term term);

}  // namespace onnxsat::verify
