#pragma once

//   optimize -> harvest -> enumerate -> try on the model -> generalize and prove
//       ^                                                             |
//       +-------------------- with the new rule, if it pays ----------+

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "optimizer/options.h"

namespace onnxsat::discovery {

// A proved rule that lowers a model's cost.
struct Finding {
  std::string name;
  std::string equation;
  std::string clauses;
  bool fast_math = false;
  // The model that it was found in.
  std::string model;
  // Modelled microseconds: that model's cost with the rules before this one, and what this takes
  // off.
  double cost_before = 0;
  double saves = 0;
};

// A form that agreed with the model on data and is cheaper, and yet gave no rule.
struct Rejection {
  std::string equation;
  std::string reason;
};

struct Settings {
  std::uint64_t seed = 0;
  // Multiplies the work that a search may do.
  double effort = 1;
  // 0 for one a core. It does not change what is found.
  int threads = 0;
  // Asked often, from any thread.
  std::function<bool()> should_stop;
  std::function<void(const std::string&)> progress;
  // Called after each new finding.
  std::function<void()> on_finding;
};

struct Outcome {
  // Modelled microseconds, after `optimize`: with the rules known before, and with the new ones
  // too.
  double cost_before = 0;
  double cost_after = 0;
  std::int64_t regions = 0;
  std::int64_t forms_tried = 0;
  std::vector<Rejection> rejections;
  // `should_stop` ended it; with a cost of 0, before it had begun.
  bool stopped = false;
};

class Discovery {
 public:
  explicit Discovery(Settings settings) : settings_(std::move(settings)) {}

  // Looks for what `options.rules` and the findings so far miss. Throws Error for a bad model.
  Outcome search(const std::string& name, tensor::Model model, optimizer::Options options);

  [[nodiscard]] const std::vector<Finding>& findings() const { return findings_; }

 private:
  class Study;

  Settings settings_;
  std::vector<Finding> findings_;
  std::deque<rules::Rule> rules_;
};

}  // namespace onnxsat::discovery
