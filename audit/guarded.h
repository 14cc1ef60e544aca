#pragma once

// Odd models can crash a runtime's kernel or keep the prover busy, so they run in a child process.

#include <functional>
#include <string>
#include <vector>

#include "runtime/session.h"

namespace onnxsat::audit {

constexpr runtime::SessionOptions kPlainSession{.optimization = runtime::Optimization::none,
                                                .frugal = true};

struct Answer {
  // False if the work threw, crashed or ran out of time. `text` then says why.
  bool ended = false;
  std::string text;
};

// Does work(0) to work(count - 1), each within so many CPU seconds. One process does as many as it
// can.
std::vector<Answer> run_guarded(std::size_t count, double seconds,
                                const std::function<std::string(std::size_t)>& work);

}  // namespace onnxsat::audit
