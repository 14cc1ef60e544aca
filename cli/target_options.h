#pragma once

#include <optional>
#include <string>

#include "cli/command_line.h"
#include "cost/target/target.h"
#include "optimizer/typical_run.h"

namespace onnxsat::cli {

// Where the model will run.
class TargetOptions {
 public:
  void declare(Parser& parser);
  // Throws now what context() would for the target.
  void check() const;
  [[nodiscard]] bool is_measured() const { return cost_ == "measured"; }
  // Notes which sizes had to be assumed.
  [[nodiscard]] cost::Context context(const optimizer::TypicalRun& run, Console& console) const;

 private:
  std::string target_ = "ort-cpu";
  std::string cost_ = "analytic";
  std::optional<std::int64_t> threads_;
};

}  // namespace onnxsat::cli
