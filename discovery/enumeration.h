#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "cost/target/target.h"
#include "discovery/pattern.h"
#include "frontend/lower.h"

namespace onnxsat::discovery {

struct EnumerationOptions {
  cost::Context context;
  frontend::Dialect dialect;
  // About how much it may do, as Budget counts it.
  std::int64_t work = 0;
  std::uint64_t seed = 0;
  // Asked now and then, from any thread.
  std::function<bool()> should_stop;
};

struct Enumerated {
  // Cheaper forms of the root that agree with it on all samples, the cheapest first.
  std::vector<Rewrite> rewrites;
  std::int64_t forms_tried = 0;
  std::int64_t work = 0;
};

Enumerated enumerate(const Pattern& pattern, const EnumerationOptions& options);

}  // namespace onnxsat::discovery
