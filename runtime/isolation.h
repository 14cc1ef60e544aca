#pragma once

// ONNX Runtime's kernels trust their data: an integer division by zero ends the process. Work that
// runs a model on guessed inputs is therefore done in a child process.

#include <atomic>
#include <functional>
#include <string>

namespace onnxsat::runtime {

struct IsolatedResult {
  std::string answer;
  // If not empty, there is no answer, and this is why: "Floating point exception".
  std::string crash;
  // What the work last stored in its argument.
  int progress = 0;
};

// Nothing that the work changes in memory is seen by the caller. Where no process can be started,
// it runs in this one.
IsolatedResult run_isolated(const std::function<std::string(std::atomic<int>& progress)>& work);

// Does work(0) to work(count - 1) likewise, up to `at_once` of them at a time. `done` is called in
// this process, as each ends.
void run_each_isolated(std::size_t count, std::size_t at_once,
                       const std::function<std::string(std::size_t job)>& work,
                       const std::function<void(std::size_t job, const IsolatedResult&)>& done);

}  // namespace onnxsat::runtime
