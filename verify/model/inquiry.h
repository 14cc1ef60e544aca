#pragma once

// What the proofs of a model's main graph and of its bodies share.

#include <string>
#include <vector>

#include "rules/saturation/tensor_egraph.h"
#include "verify/model/model_proof.h"
#include "verify/model/sample_run.h"
#include "verify/model/weights.h"

namespace onnxsat::verify {

struct Inquiry {
  const tensor::Model& before;
  const tensor::Model& after;
  const ModelOptions& options;
  Fingerprints first_run;
  Fingerprints second_run;

  Weigher weigher;
  // Equal layers are one question.
  struct Answered {
    tensor::Claim claim;
    std::vector<std::string> finite;
    Proof proof;
  };
  std::vector<Answered> answered;
  std::vector<std::string> assumptions;
  FoldedConstants constants;

  void assume(const std::string& assumption);
  void tell(const std::string& progress) const;
};

}  // namespace onnxsat::verify
