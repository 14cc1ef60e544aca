#pragma once

#include <string>
#include <vector>

#include "verify/proof/prove.h"

namespace onnxsat::verify {

// Simple conditions under which a refuted claim is proved and is not vacuous. Of those it tries,
// they hold most often at small sizes, and none can be left out. Empty if it finds none.
std::vector<std::string> suggest_guard(const tensor::Claim& claim,
                                       const Counterexample& counterexample);

}  // namespace onnxsat::verify
