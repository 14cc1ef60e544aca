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
  // --dim alone, for when there is no one model.
  [[nodiscard]] verify::InputHints dims() const;
  // With --inputs in any form, matched to the graph's inputs.
  [[nodiscard]] verify::InputHints hints(const tensor::Graph& graph) const;

 private:
  std::vector<std::string> dims_;
  std::vector<std::string> inputs_;
};

}  // namespace onnxsat::cli
