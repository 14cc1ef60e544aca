#pragma once

#include <optional>
#include <string>

#include "cli/command_line.h"
#include "cli/console.h"
#include "verify/numeric/check.h"

namespace onnxsat::cli {

// --tolerance and --only-inputs.
class CheckFlags {
 public:
  void declare(Parser& parser);
  void apply(verify::CheckOptions& options) const;

 private:
  std::optional<double> tolerance_;
  bool only_inputs_ = false;
};

// "passed: ...", for people, and the same for programs.
std::string describe(const verify::CheckResult& check);
Json to_json(const verify::CheckResult& check);
// What the check left out.
void show_notes(const verify::CheckResult& check, Console& console);

}  // namespace onnxsat::cli
