#include "onnxsat/onnxsat.h"

#include <cmath>
#include <mutex>

#include "frontend/model_file.h"
#include "io/error.h"
#include "io/file.h"
#include "optimizer/optimize.h"
#include "optimizer/rule_set.h"
#include "runtime/npz.h"
#include "verify/numeric/check.h"
#include "verify/smt/guard_solver.h"

namespace onnxsat {
namespace {

void validate(const OptimizeOptions& options) {
  if (options.threads < 1) throw Error("threads", "it must be at least 1");
  if (!std::isfinite(options.max_growth) || options.max_growth < 1)
    throw Error("max_growth", "it must be a number of at least 1");
}

frontend::Initializers choice_of(Initializers choice) {
  if (choice == Initializers::constant) return frontend::Initializers::constant;
  return choice == Initializers::overridable ? frontend::Initializers::overridable
                                             : frontend::Initializers::automatic;
}

optimizer::Options search_options(const OptimizeOptions& options, const tensor::Model& model,
                                  const verify::InputHints& hints, rules::GuardOracle& oracle) {
  return {.rules = optimizer::select_rules({.fast_math = options.fast_math}),
          .oracle = &oracle,
          .context = {.profile = cost::load_profile(options.target),
                      .threads = options.threads,
                      .sizes = verify::typical_sizes(model.graph, hints).sizes},
          .inputs = hints.inputs,
          .dialect = {options.opset, options.runtime_ops},
          .initializers = choice_of(options.initializers),
          .max_growth = options.max_growth};
}

}  // namespace

OptimizeResult optimize_file(const std::string& input, const std::string& output,
                             const OptimizeOptions& options) {
  // The check forks, which is safe only while no other call holds one of our locks.
  static std::mutex turn;
  const std::scoped_lock lock(turn);

  validate(options);
  io::check_writable(output);
  tensor::Model model = frontend::read_model(input);
  verify::InputHints hints{.dims = options.dims};
  if (!options.inputs.empty()) hints.inputs = runtime::read_npz(options.inputs);
  verify::GuardSolver oracle;
  optimizer::Options search = search_options(options, model, hints, oracle);
  const optimizer::Optimization optimization(std::move(model), std::move(search));

  const verify::CheckResult check =
      options.check ? verify::check_numerically(optimization.input(), optimization.output(),
                                                {hints, options.fast_math})
                    : verify::CheckResult{.message = "the check was turned off"};
  if (check.status == verify::CheckStatus::failed)
    throw CheckFailedError(optimizer::difference_message(input, check.message));
  frontend::write_model(optimization.output(), output);
  return {.nodes_before = optimization.before().nodes,
          .nodes_after = optimization.after().nodes,
          .initializers_frozen = optimization.initializers_frozen(),
          .cost_before = optimization.before().estimate.total,
          .cost_after = optimization.after().estimate.total,
          .rules_used = optimization.rules_used(),
          .checked = check.status == verify::CheckStatus::passed,
          .check_message = check.message,
          .max_abs_error = check.max_abs_error};
}

}  // namespace onnxsat
