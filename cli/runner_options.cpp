#include "cli/runner_options.h"

#include <algorithm>

#include "cost/measuring/runner_choice.h"

namespace onnxsat::cli {

void RunnerOptions::declare(Parser& parser) {
  parser_ = parser;
  parser.text("--runner", "NAME|COMMAND", runner_,
              "What does the timing: openvino, onnxruntime[:PROVIDER] or a command of yours");
  parser.number("--runner-timeout", "SECONDS", 0, timeout_,
                "How long it may take to answer (default 30 to start, then 600)");
}

// An empty one, as from a shell's unset variable, must not pass for none.
bool RunnerOptions::has_runner() const {
  return parser_ && std::ranges::contains(parser_->given(), "--runner", &GivenOption::name);
}

cost::Context RunnerOptions::start(const std::string& target) const {
  cost::Context context;
  if (!target.empty() || !has_runner())
    context.profile = cost::load_profile(target.empty() ? cost::kDefaultTarget : target);
  context.runner = !has_runner() ? cost::default_runner(*context.profile, timeout_)
                                 : runtime::start_runner(runner_, timeout_);
  const runtime::RunnerIdentity& identity = context.runner->identity();
  if (!context.profile) context.profile = cost::load_profile(cost::target_for(identity));
  cost::require_match(*context.profile, identity);
  return context;
}

}  // namespace onnxsat::cli
