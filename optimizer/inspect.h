#pragma once

#include "optimizer/job.h"

namespace onnxsat::optimizer {

struct Inspection {
  // Skipped if the options ask for none.
  verify::CheckResult check;
  // It failed since a default session of ONNX Runtime loads the input, but not this model. That
  // comes of the runtime's own fusions, and need not be a rule's fault.
  bool is_unloadable = false;

  [[nodiscard]] bool failed() const { return check.status == verify::CheckStatus::failed; }
};

// Whether a model may stand for the job's input.
Inspection inspect(const Job& job, const tensor::Model& model);

}  // namespace onnxsat::optimizer
