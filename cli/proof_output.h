#pragma once

// What `prove` and `verify` write alike.

#include <string>
#include <vector>

#include "cli/command_line.h"
#include "verify/proof/prove.h"

namespace onnxsat::cli {

// Each is empty unless it is asked for.
struct ProofFiles {
  void declare(Parser& parser);

  std::string counterexample;
  std::string smtlib;
};

Json to_json(const verify::Proof& proof, const std::vector<std::string>& suggestion);
std::string indented(const std::string& lines);

}  // namespace onnxsat::cli
