#pragma once

#include "verify/smt/formula.h"

namespace onnxsat::verify {

// True statements about the divisions, integer products and real functions in a formula, which
// the solver would otherwise take for unknowns. They define integer division fully.
Terms lemmas_for(Term formula);

}  // namespace onnxsat::verify
