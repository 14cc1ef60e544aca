#pragma once

// ONNX Runtime's kernels trust their data: an integer division by zero ends the process. Work that
// runs a model on guessed inputs is therefore done in a child process.

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace onnxsat::runtime {

enum class Overrun : std::uint8_t { none, allowance, deadline };

struct IsolatedResult {
  std::string answer;
  // If not empty, there is no answer, and this is why: "Floating point exception".
  std::string crash;
  // What the work last stored in its argument.
  int progress = 0;
  // The limit that ended it, if one did.
  Overrun overrun = Overrun::none;
};

// Nothing that the work changes in memory is seen by the caller. Where no process can be started,
// it runs in this one.
IsolatedResult run_isolated(const std::function<std::string(std::atomic<int>& progress)>& work);

// What supervised work can ask of the process that started it.
struct Supervisor {
  std::atomic<int>& progress;
  // Hands a message to the listener at once.
  std::function<void(std::string_view)> tell;
  // Ends the work if it takes so many more CPU seconds, even within a kernel; 0 lifts the limit.
  std::function<void(double)> allow;
};

// Like run_isolated. `listener` is called in this process, and `seconds` are by the clock.
IsolatedResult run_supervised(const std::function<std::string(const Supervisor&)>& work,
                              const std::function<void(std::string_view)>& listener,
                              std::optional<double> seconds = std::nullopt);

// Does work(0) to work(count - 1) likewise, up to `at_once` of them at a time. `done` is called in
// this process, as each ends.
void run_each_isolated(std::size_t count, std::size_t at_once,
                       const std::function<std::string(std::size_t job)>& work,
                       const std::function<void(std::size_t job, const IsolatedResult&)>& done);

}  // namespace onnxsat::runtime
