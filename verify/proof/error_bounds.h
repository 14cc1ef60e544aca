#pragma once

// Computes a graph in float64 from its operators' formulas, and beside each element how far a
// narrower type may fairly take it: a running error analysis.

#include <memory>
#include <optional>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::verify {

struct BoundedNumber {
  double value = 0;
  // What the roundings on the way may add up to, for exact inputs.
  double error = 0;
  // The same if the inputs were rounded too, which is more wherever they cancel.
  double loose_error = 0;
};

// One rounding of x errs by at most `relative` * (|x| + `least_normal`).
struct RoundingUnit {
  double relative;
  double least_normal;
};

class ErrorBounds {
 public:
  ErrorBounds();
  ~ErrorBounds();

  // The elements of each output of a graph without symbols; nothing if it is too large. `computed`
  // is every value as a machine gives it, of which this reads inputs, tables and indices.
  // `constant` says by value which inputs are constants.
  std::optional<std::vector<std::vector<BoundedNumber>>> run(
      const tensor::Graph& graph, const std::vector<tensor::Tensor>& computed,
      const std::vector<bool>& constant, RoundingUnit unit);

 private:
  struct Program;
  const Program& program_for(const tensor::Op& op, const std::vector<tensor::Tensor>& operands);

  std::vector<std::unique_ptr<Program>> programs_;
};

}  // namespace onnxsat::verify
