#pragma once

#include "verify/algebra/normal_form.h"

namespace onnxsat::verify {

// True statements about the maxima in a normalized formula, over fresh variables that stand for
// the cells at which each is reached.
Term maximum_lemmas(Term formula, Context& context, Normalizer& normalizer);

// True statements about the signs of the sums in a normalized formula.
Term sum_lemmas(Term formula);

}  // namespace onnxsat::verify
