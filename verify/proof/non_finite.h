#pragma once

#include <string>
#include <vector>

#include "verify/proof/instance.h"

namespace onnxsat::verify {

// What a replacement was seen to do with NaN and infinities, which proofs over the reals ignore.
// Each is empty, or says when: "X holds an infinity".
struct NonFiniteEffects {
  // An element that was not finite becomes finite.
  std::string hides;
  // The reverse.
  std::string spreads;
};

// Computes both sides with a NaN or an infinity in each input, unless it reaches one of the
// `spared` tensors, and on finite data that may leave a function's domain. `at_any_size`, a claim
// that has no small instance is run in ONNX Runtime.
void probe_non_finite(const tensor::Claim& claim, const std::vector<std::string>& spared,
                      Random& random, NonFiniteEffects& effects, bool at_any_size = false);

}  // namespace onnxsat::verify
