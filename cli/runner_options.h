#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/command_line.h"
#include "cost/target/target.h"

namespace onnxsat::cli {

// What does the timing.
class RunnerOptions {
 public:
  void declare(Parser& parser);
  [[nodiscard]] bool is_given() const { return has_runner() || timeout_; }
  // The profile, with a runner for it, started. An empty `target` is chosen to suit the runner.
  // Throws Error if the two do not go together.
  [[nodiscard]] cost::Context start(const std::string& target) const;

 private:
  [[nodiscard]] bool has_runner() const;

  std::optional<Parser> parser_;
  std::string runner_;
  std::optional<double> timeout_;
};

}  // namespace onnxsat::cli
