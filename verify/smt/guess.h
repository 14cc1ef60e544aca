#pragma once

#include "verify/smt/formula.h"

namespace onnxsat::verify {

// Whether a short search finds small values that satisfy a discrete formula.
bool guess_satisfies(Term formula);

}  // namespace onnxsat::verify
