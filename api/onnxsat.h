#pragma once

// The optimizer as a library. docs/cpp.md describes it; each option means what the command's does.

#include <cstdint>
#include <map>
#include <string>

namespace onnxsat {

struct OptimizeOptions {
  // A built-in target's name, or the path of a profile.
  std::string target = "ort-cpu";
  int threads = 1;
  // The typical sizes of dynamic dimensions, which stay dynamic.
  std::map<std::string, std::int64_t> dims;
  // The path of an .npz file of real inputs, or empty.
  std::string inputs;
  // 0 keeps the model's.
  int opset = 0;
  bool runtime_ops = false;
  bool fast_math = false;
  double max_growth = 1.25;
  bool check = true;
};

struct OptimizeResult {
  std::int64_t nodes_before = 0;
  std::int64_t nodes_after = 0;
  // In modelled microseconds.
  double cost_before = 0;
  double cost_after = 0;
  // How often each rule was applied on the way to the result.
  std::map<std::string, int> rules_used;
  // Whether the result was compared with the input on data. If not, `check_message` says why.
  bool checked = false;
  std::string check_message;
  double max_abs_error = 0;
};

// Writes the cheapest equal form of a model, whole or not at all. Throws std::runtime_error for a
// bad file or option, and for a result that fails the check. Calls from several threads take turns.
[[gnu::visibility("default")]] OptimizeResult optimize_file(const std::string& input,
                                                            const std::string& output,
                                                            const OptimizeOptions& options = {});

}  // namespace onnxsat
