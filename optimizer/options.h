#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cost/selection/select.h"
#include "frontend/lower.h"
#include "frontend/normalize.h"
#include "optimizer/typical_run.h"
#include "rules/language/rule.h"
#include "rules/saturation/guard_oracle.h"
#include "runtime/session.h"
#include "verify/numeric/check.h"

namespace onnxsat::optimizer {

struct Limits {
  // By default, a multiple of the graph's size.
  std::optional<std::int64_t> nodes;
  std::int64_t iterations = 100;
  std::optional<double> seconds;
};

// What the pipeline needs beside the model. The rules and the oracle must outlive its result.
struct Options {
  std::vector<const rules::Rule*> rules;
  // Those that run first, at the nodes that may not be written as they are.
  std::vector<const rules::Rule*> ways_out;
  // The groups and rules that the user asked for by name.
  std::vector<std::string> enabled;
  // Without one, only guards that are plainly true hold.
  rules::GuardOracle* oracle = nullptr;
  // Its opset is set from the dialect, or from the model.
  cost::Context context;
  // For observing the sizes that depend on data; may be empty.
  runtime::NamedTensors inputs;
  // Other runs on which the result must pay too.
  std::vector<TypicalRun> further_runs;
  // Facts about sizes that the user vouches for, as verify::read_assumptions() takes them.
  std::vector<std::string> assumptions;
  frontend::Dialect dialect;
  frontend::Initializers initializers = frontend::Initializers::automatic;
  cost::Objective objective = cost::Objective::latency;
  // If set, candidates are timed on these, and rules run even where the target expects no gain.
  std::optional<runtime::NamedTensors> tune_on;
  bool exact = true;
  double max_growth = 1.25;
  Limits limits;
  // If set, the result is compared with the input on data.
  std::optional<verify::CheckOptions> check;
  // Whether a result may be loaded in a child process, where a crash of the runtime does no harm.
  bool may_fork = true;
  // Whether the e-graph records why it merged, for explanations.
  bool record = false;
  // Told what is going on, in a few words.
  std::function<void(const std::string&)> progress;
};

}  // namespace onnxsat::optimizer
