#pragma once

#include "verify/algebra/polynomial.h"
#include "verify/smt/context.h"

namespace onnxsat::verify {

enum class Alignment : std::uint8_t {
  // A variable is replaced by the index at which it first reads a tensor.
  by_index,
  // Variables keep their values, and are paired in the order of their first use.
  by_order,
};

// One term over fresh integers, whose sum over all their values is the sum of the summands. So
// if it is 0 everywhere, they cancel.
Term common_body(const Polynomial& summands, Alignment alignment, Context& context);

}  // namespace onnxsat::verify
