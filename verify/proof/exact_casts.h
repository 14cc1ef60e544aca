#pragma once

// Some Casts do no more than the rounding that a proof over the reals leaves out anyway. Exporters
// compute a float16 Softmax in float32 and cast the result back, and divide by a size as a float.

#include "tensor/claim.h"

namespace onnxsat::verify {

// Makes exact each narrowing Cast of a float whose inputs all fit the narrow type, and each Cast of
// sizes to float32 or float64. Returns false, and changes nothing, if there is none, or if a step
// such as Floor could show their rounding.
bool make_casts_exact(tensor::Claim& claim);

// Whether a step, a comparison or a Cast to an integer reads a float.
bool may_show_rounding(const tensor::Graph& graph);

}  // namespace onnxsat::verify
