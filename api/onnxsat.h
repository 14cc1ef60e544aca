#pragma once

// The optimizer as a library. docs/cpp.md describes it; each option means what the command's does.

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace onnxsat {

// What becomes of initializers that are also listed as inputs.
enum class Initializers : std::uint8_t { automatic, constant, overridable };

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
  Initializers initializers = Initializers::automatic;
  bool check = true;
  // Hard limits on the result: the operators that it may hold, if not empty, and the highest rank
  // of a tensor, if not 0.
  std::vector<std::string> operators;
  int max_rank = 0;
};

// A rule that was left out, since the result failed the check with it.
struct Fallback {
  // Empty if the fault lay in no rule, so that the input was kept.
  std::string rule;
  std::string node;
  std::string message;
};

struct OptimizeResult {
  std::int64_t nodes_before = 0;
  std::int64_t nodes_after = 0;
  // How many initializers were inputs, and are now constants.
  int initializers_frozen = 0;
  // In modelled microseconds.
  double cost_before = 0;
  double cost_after = 0;
  // How often each rule was applied on the way to the result.
  std::map<std::string, int> rules_used;
  // Whether the result was compared with the input on data. If not, `check_message` says why.
  bool checked = false;
  std::string check_message;
  double max_abs_error = 0;
  std::vector<Fallback> fallbacks;
};

// Never thrown, since a result that fails the check falls back. Programs that catch it still
// compile.
struct [[gnu::visibility("default")]] CheckFailedError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Writes the cheapest equal form of a model, whole or not at all. Throws
// std::runtime_error for a bad file or option, and if the limits cannot be met. Calls from several
// threads take turns.
[[gnu::visibility("default")]] OptimizeResult optimize_file(const std::string& input,
                                                            const std::string& output,
                                                            const OptimizeOptions& options = {});

}  // namespace onnxsat
