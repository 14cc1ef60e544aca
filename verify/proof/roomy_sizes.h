#pragma once

#include <optional>

#include "verify/proof/instance.h"

namespace onnxsat::verify {

// Values for the setting's free symbols at which no tensor is empty, sums have several terms and
// real attributes are not special, and yet all is quick to compute. The same in every run.
std::optional<Assignment> draw_roomy_sizes(const Setting& setting);

}  // namespace onnxsat::verify
