#pragma once

#include <string>
#include <vector>

#include "cli/command_line.h"
#include "verify/numeric/trials.h"

namespace onnxsat::cli {

// --dim and --inputs.
class InputOptions {
 public:
  void declare(Parser& parser);
  [[nodiscard]] verify::InputHints hints() const;

 private:
  std::vector<std::string> dims_;
  std::string inputs_;
};

}  // namespace onnxsat::cli
