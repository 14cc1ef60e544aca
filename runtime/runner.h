#pragma once

// Whatever times models: the linked ONNX Runtime, or a process that speaks the protocol of
// docs/runners.md. A model that it cannot run is an Error, and any other fault a RunnerFailure.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/error.h"
#include "runtime/session.h"

namespace onnxsat::runtime {

// The runner is of no further use.
class RunnerFailure : public Error {
 public:
  using Error::Error;
};

struct RunnerIdentity {
  // As a profile names it: "onnxruntime".
  std::string runtime;
  // The kind of processor that it times on, such as "cpu" or "gpu"; may be empty.
  std::string device;
  // For people: "ONNX Runtime 1.24.4".
  std::string description;
  // All that its times depend on, but for this machine's processor and the threads.
  std::string setting;
  // How to start it again: its name, if it is a built-in script.
  std::string builtin_name;
};

// It must not outlive its runner or its inputs.
class TimedModel {
 public:
  virtual ~TimedModel() = default;
  // The mean seconds of so many runs.
  virtual double time(int runs) = 0;
};

class Runner {
 public:
  virtual ~Runner() = default;

  [[nodiscard]] virtual const RunnerIdentity& identity() const = 0;
  // Then a crash of the runtime is ours, and its profiler is at hand.
  [[nodiscard]] virtual bool is_linked() const = 0;
  // At most two may be in use at a time.
  virtual std::unique_ptr<TimedModel> load(const tensor::Model& model, const NamedTensors& inputs,
                                           int threads) = 0;
  // The graph that the runtime makes of a model, if it can tell.
  virtual std::optional<tensor::Model> executed(const tensor::Model& model) = 0;
};

std::shared_ptr<Runner> linked_runner();

// Whether that is "NAME" or "NAME:DEVICE" for one of the scripts in runtime/runners.
bool is_builtin_runner(std::string_view name);
// Starts a built-in runner, or else a command. `patience` is the seconds that an answer may take.
std::shared_ptr<Runner> start_runner(const std::string& name_or_command,
                                     std::optional<double> patience = std::nullopt);

}  // namespace onnxsat::runtime
