#pragma once

// The options of `optimize` that show why, and what else was possible.

#include <optional>
#include <string>

#include "cli/command_line.h"
#include "optimizer/optimize.h"

namespace onnxsat::cli {

class ExplainOptions {
 public:
  // What the command did.
  struct Outcome {
    const std::string& input;
    const std::string& output;
    const optimizer::Optimization& optimization;
  };

  void declare(Parser& parser);
  // Before the work: checks the paths, and turns recording on if it is needed.
  void prepare(optimizer::Options& options) const;
  // Prints and writes what was asked for, and adds it to `result`.
  void show(const Outcome& outcome, Console& console, Json& result) const;

 private:
  void write_variants(const Outcome& outcome, Console& console, Json& result) const;

  bool explain_ = false;
  bool rule_table_ = false;
  std::optional<std::int64_t> variants_;
  std::string egraph_path_;
  std::string report_path_;
};

}  // namespace onnxsat::cli
