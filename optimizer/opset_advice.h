#pragma once

#include <optional>

#include "optimizer/optimize.h"

namespace onnxsat::optimizer {

struct OpsetAdvice {
  int opset;
  // Its modelled cost, as a fraction of the output's.
  double ratio;
};

// Another opset in which the output would be clearly cheaper, if there is one. A newer opset has
// more fused operators, and an older one may get more of a runtime's own optimizations.
std::optional<OpsetAdvice> advise_opset(const Optimization& optimization);

}  // namespace onnxsat::optimizer
