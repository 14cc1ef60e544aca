#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command_line.h"
#include "optimizer/options.h"
#include "optimizer/rule_set.h"
#include "verify/numeric/trials.h"
#include "verify/smt/guard_solver.h"

namespace onnxsat::cli {

// What may be done to the model, and for how long.
class SearchOptions {
 public:
  void declare(Parser& parser);
  // Reads a model and applies --input-shape.
  [[nodiscard]] tensor::Model read(const std::string& path) const;
  // Applies --outputs, and drops the hints for inputs that are then gone.
  void cut(tensor::Model& model, verify::InputHints& hints, optimizer::Options& options) const;
  // Applies --assume to the hints. Throws Error if they contradict it.
  void assume(const tensor::Graph& graph, verify::InputHints& hints) const;
  // All but the context. It refers to this and to the console.
  optimizer::Options options(Console& console);
  [[nodiscard]] bool fast_math() const { return switches_.fast_math; }

 private:
  optimizer::RuleSwitches switches_;
  std::vector<std::string> rule_files_;
  std::vector<rules::Rule> own_rules_;
  verify::GuardSolver oracle_;
  std::vector<std::string> input_shapes_;
  std::vector<std::string> outputs_;
  std::vector<std::string> assumptions_;
  std::vector<std::string> operator_files_;
  std::string initializers_ = "auto";
  std::string objective_ = "latency";
  std::string extractor_ = "exact";
  bool runtime_ops_ = false;
  std::optional<std::int64_t> opset_, max_rank_, node_limit_, iteration_limit_;
  std::optional<double> max_growth_, time_limit_;
};

}  // namespace onnxsat::cli
