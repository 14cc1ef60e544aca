#pragma once

#include "optimizer/inspect.h"
#include "optimizer/judge.h"

namespace onnxsat::optimizer {

// Gives the candidate its `value_info`, and inspects it as it will be written. It goes without if
// that makes it too large, or if it fails the inspection so.
Inspection declare_and_inspect(const Job& job, Candidate& candidate);

}  // namespace onnxsat::optimizer
