#pragma once

#include <optional>
#include <string>
#include <vector>

#include "optimizer/optimize.h"

namespace onnxsat::optimizer {

struct SizeAdvice {
  // As --input-shape takes them.
  std::vector<std::string> input_shapes;
  // The modelled cost with them, over the output's.
  double ratio = 1;
};

// The fewest dynamic dimensions that are clearly worth fixing at their typical sizes, if any are.
// It counts the work that would become constant, and no further rewrites.
std::optional<SizeAdvice> advise_sizes(const Optimization& optimization);

struct SizeWarning {
  // By which all dynamic sizes above 1 grow.
  std::int64_t factor = 1;
  // The output's modelled cost there, over the input's.
  double ratio = 1;
};

// Some forms, such as a Resize as products, get dear faster than the ones that they replace.
std::optional<SizeWarning> loss_at_larger_sizes(const Optimization& optimization);

}  // namespace onnxsat::optimizer
