#pragma once

#include "optimizer/job.h"

namespace onnxsat::optimizer {

struct Inspection {
  // Skipped if the options ask for none.
  verify::CheckResult check;
  // It failed by a fault of ONNX Runtime's own, which the input happens to avoid: a fusion into a
  // kernel that it lacks, or a buffer that it planned by a size that ONNX infers wrongly.
  bool trips_the_runtime = false;

  [[nodiscard]] bool failed() const { return check.status == verify::CheckStatus::failed; }
};

// Whether a model may stand for the job's input.
Inspection inspect(const Job& job, const tensor::Model& model);

}  // namespace onnxsat::optimizer
