#pragma once

// Running a model on inputs that may make it spin. For supervised work only.

#include <optional>
#include <vector>

#include "runtime/isolation.h"
#include "runtime/session.h"

namespace onnxsat::verify {

// By output, the tensors that it holds.
using Results = std::vector<std::vector<tensor::Tensor>>;

// So that the runtime's own rewrites hide nothing.
constexpr runtime::SessionOptions kAsItStands{.optimization = runtime::Optimization::none,
                                              .frugal = true};
// After so many runs that did not end, no more inputs are guessed.
constexpr int kMostOverruns = 2;

// The CPU seconds after which a model that has never run is taken to spin.
double patience(const tensor::Model& model, const runtime::NamedTensors& inputs, bool are_given);

// Everything here throws Error, with the runtime's cause.
class Runner {
 public:
  Runner(tensor::Model model, const runtime::Supervisor& supervisor);

  // With the first draws of its random nodes. The process ends if it takes more CPU seconds.
  Results run(const runtime::NamedTensors& inputs, double most_seconds);
  // With their next draws.
  Results run_on(const runtime::NamedTensors& inputs, double most_seconds);

  // Whether each run() needs a session of its own.
  [[nodiscard]] bool reloads() const { return is_random_; }
  // Of the last run.
  [[nodiscard]] double seconds() const { return seconds_; }

 private:
  tensor::Model model_;
  const runtime::Supervisor& supervisor_;
  bool is_random_;
  bool has_run_ = false;
  double seconds_ = 0;
  std::optional<runtime::Session> session_;
};

}  // namespace onnxsat::verify
