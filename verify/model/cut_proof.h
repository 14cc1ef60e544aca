#pragma once

#include "verify/model/correspondence.h"

namespace onnxsat::verify {

// Gives the prover ever larger cuts that end in the value, and settles it if one is the e-class.
// Returns what stands in the way otherwise. Throws TooHard at the deadline.
std::optional<Obstacle> prove_by_cuts(Correspondence& known, tensor::ValueId value, ClassId eclass);

}  // namespace onnxsat::verify
