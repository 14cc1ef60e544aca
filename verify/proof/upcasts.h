#pragma once

// Exporters compute a float16 Softmax in float32 and cast the result back. That Cast is no more
// than the rounding that the float16 node would do, which a proof over the reals leaves out anyway.

#include "tensor/claim.h"

namespace onnxsat::verify {

// Makes exact each narrowing Cast of a float whose inputs all fit the narrow type. Returns whether
// there was any.
bool forget_upcasts(tensor::Claim& claim);

}  // namespace onnxsat::verify
