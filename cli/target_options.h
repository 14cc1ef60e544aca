#pragma once

#include <optional>
#include <string>

#include "cli/command_line.h"
#include "cli/runner_options.h"
#include "cost/target/target.h"
#include "optimizer/typical_run.h"

namespace onnxsat::cli {

// Where the model will run.
class TargetOptions {
 public:
  void declare(Parser& parser);
  // The command will time whole models, so context() must bring a runner.
  void expect_timing() { times_models_ = true; }
  // Throws now what context() would for the target.
  void check() const;
  [[nodiscard]] bool is_measured() const { return cost_ == "measured"; }
  // Notes which sizes had to be assumed.
  [[nodiscard]] cost::Context context(const optimizer::TypicalRun& run, Console& console) const;

 private:
  [[nodiscard]] cost::Context open() const;

  std::string target_;
  RunnerOptions runner_;
  bool times_models_ = false;
  std::string cost_ = "analytic";
  std::optional<std::int64_t> threads_;
};

}  // namespace onnxsat::cli
