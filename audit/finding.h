#pragma once

#include <string>

#include "audit/judge.h"

namespace onnxsat::audit {

// One cause of faults, by its least model.
struct Finding {
  tensor::Model before;
  Fault fault;
  // On that model alone.
  ToolRun run;
  // The rule from whose left side it was made.
  std::string rule;
  // How many probes are put down to it.
  int seen = 1;

  // "Pad, MaxPool".
  [[nodiscard]] std::string operators() const;
};

// Writes before.onnx, after.onnx, inputs.npz and report.md into a new folder within `folder`, and
// gives its path. Throws Error.
std::string write_finding(const Finding& finding, const std::string& command,
                          const std::string& folder);

}  // namespace onnxsat::audit
