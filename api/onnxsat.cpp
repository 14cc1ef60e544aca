#include "onnxsat/onnxsat.h"

#include <cmath>
#include <filesystem>
#include <mutex>

#include "frontend/model_file.h"
#include "frontend/operator_list.h"
#include "io/error.h"
#include "io/file.h"
#include "io/file_guard.h"
#include "optimizer/optimize.h"
#include "optimizer/rule_set.h"
#include "verify/numeric/check.h"
#include "verify/smt/guard_solver.h"

namespace onnxsat {
namespace {

void validate(const OptimizeOptions& options) {
  if (options.threads < 1) throw Error("threads", "it must be at least 1");
  if (options.max_rank < 0) throw Error("max_rank", "it must be at least 0");
  if (!std::isfinite(options.max_growth) || options.max_growth < 1)
    throw Error("max_growth", "it must be a number of at least 1");
}

frontend::Initializers choice_of(Initializers choice) {
  if (choice == Initializers::constant) return frontend::Initializers::constant;
  return choice == Initializers::overridable ? frontend::Initializers::overridable
                                             : frontend::Initializers::automatic;
}

tensor::HardLimits limits_of(const OptimizeOptions& options) {
  tensor::HardLimits limits;
  tensor::HardLimits::Operators names;
  for (const std::string& name : options.operators) names.insert(frontend::listed_operator(name));
  if (!names.empty()) limits.operators = std::make_shared<const decltype(names)>(std::move(names));
  if (options.max_rank > 0) limits.max_rank = options.max_rank;
  return limits;
}

optimizer::Options pipeline_options(const OptimizeOptions& options, const tensor::Model& model,
                                    const verify::InputHints& hints, rules::GuardOracle& oracle) {
  const verify::CheckOptions check{hints, options.fast_math};
  const bool may_fork = options.check || !options.inputs.empty();
  const optimizer::TypicalRun run = optimizer::typical_run(model, hints, may_fork);
  return {.rules = optimizer::select_rules({.fast_math = options.fast_math}),
          .ways_out = optimizer::select_ways_out({.fast_math = options.fast_math}),
          .oracle = &oracle,
          .context = {.profile = cost::load_profile(options.target),
                      .threads = options.threads,
                      .sizes = run.sizes},
          .inputs = run.inputs,
          .dialect = {options.opset, options.runtime_ops, {}, limits_of(options)},
          .initializers = choice_of(options.initializers),
          .max_growth = options.max_growth,
          .check = options.check ? std::optional(check) : std::nullopt,
          .may_fork = may_fork};
}

}  // namespace

OptimizeResult optimize_file(const std::string& input, const std::string& output,
                             const OptimizeOptions& options) {
  // The check forks, which is safe only while no other call holds one of our locks.
  static std::mutex turn;
  const std::scoped_lock lock(turn);

  validate(options);
  const io::FileGuard guard;
  std::error_code ignored;
  if (std::filesystem::equivalent(input, output, ignored)) io::FileGuard::allow_replacing(output);
  io::check_writable(output);
  tensor::Model model = frontend::read_model(input);
  frontend::check_destination(model, output);
  verify::InputHints hints{.dims = options.dims};
  if (!options.inputs.empty()) hints.inputs = verify::read_inputs(options.inputs, model.graph);
  verify::GuardSolver oracle;
  optimizer::Options chosen = pipeline_options(options, model, hints, oracle);

  const auto optimization = optimizer::optimize(std::move(model), std::move(chosen));
  frontend::write_model(optimization.output(), output);

  const verify::CheckResult& check = optimization.check();
  std::vector<Fallback> fallbacks;
  for (const auto& [rule, node, message] : optimization.fallbacks())
    fallbacks.push_back({rule, node, message});
  return {.nodes_before = optimization.before().nodes,
          .nodes_after = optimization.after().nodes,
          .initializers_frozen = optimization.initializers_frozen(),
          .cost_before = optimization.before().estimate.total,
          .cost_after = optimization.after().estimate.total,
          .rules_used = optimization.rules_used(),
          .checked = check.status == verify::CheckStatus::passed,
          .check_message = check.message,
          .max_abs_error = check.max_abs_error,
          .fallbacks = std::move(fallbacks)};
}

}  // namespace onnxsat
