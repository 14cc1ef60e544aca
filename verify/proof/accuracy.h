#pragma once

// Whether a replacement is about as accurate as what it replaces, on one set of data.

#include <string>
#include <vector>

#include "tensor/claim.h"
#include "verify/proof/error_bounds.h"
#include "verify/proof/machine.h"

namespace onnxsat::verify {

struct Accuracy {
  enum class Kind : std::uint8_t { not_computed, same_bits, close, lost };
  Kind kind;
  // If it is lost: the worst element, on both sides and in float64.
  std::string worst;
};

// For instances of one claim, since it keeps their kernels.
class AccuracyJudge {
 public:
  // `constant` says by value which inputs are constants. If `tolerant`, each element may have the
  // error that any other may.
  AccuracyJudge(tensor::ElementType element, std::vector<bool> constant, bool tolerant)
      : element_(element), constant_(std::move(constant)), tolerant_(tolerant) {}

  Accuracy judge(const tensor::Claim& instance, const std::vector<tensor::Tensor>& inputs);

 private:
  [[nodiscard]] bool damages_a_constant(const tensor::Graph& graph,
                                        const std::vector<tensor::Tensor>& values) const;
  [[nodiscard]] std::string worst_element(const std::string& name, const tensor::Tensor& before,
                                          const tensor::Tensor& after,
                                          const std::vector<BoundedNumber>& exact) const;

  tensor::ElementType element_;
  std::vector<bool> constant_;
  bool tolerant_;
  Machine machine_;
  ErrorBounds bounds_;
};

}  // namespace onnxsat::verify
