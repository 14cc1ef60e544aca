#include "cli/pipeline_options.h"

#include <fmt/format.h>

namespace onnxsat::cli {

optimizer::Options PipelineOptions::options(Console& console) {
  optimizer::Options options = search.options(console);
  if (tune && options.objective != cost::Objective::latency)
    throw Error("--tune", "it times latency, so it does not go with --objective memory");
  if (tune) target.expect_timing();
  if (no_check) return options;
  options.check = {.fast_math = search.fast_math(), .progress = options.progress};
  check_flags.apply(*options.check);
  return options;
}

optimizer::Optimization PipelineOptions::run(tensor::Model model, verify::InputHints& hints,
                                             optimizer::Options options, Console& console) const {
  search.cut(model, hints, options);
  search.assume(model.graph, hints);
  const optimizer::TypicalRun run = optimizer::typical_run(model, hints);
  options.context = target.context(run, console);
  options.inputs = run.inputs;
  for (const runtime::NamedTensors& sample : hints.further_inputs)
    options.further_runs.push_back(optimizer::typical_run(model, {.inputs = sample}));
  if (options.check) options.check->hints = hints;
  if (tune) options.tune_on = verify::typical_inputs(model, hints);

  optimizer::Optimization done = optimizer::optimize(std::move(model), std::move(options));
  if (done.initializers_frozen() > 0) {
    console.note(
        fmt::format("{} initializers that were listed as inputs are now constants; "
                    "--initializers overridable keeps them",
                    done.initializers_frozen()));
  }
  for (const optimizer::Fallback& fallback : done.fallbacks()) console.warn(fallback.message);
  if (const auto& refusals = done.tuning().refusals; !refusals.empty()) {
    console.warn(fmt::format("{} of the candidates could not be timed; of the first, {}",
                             refusals.size(), refusals.front()));
  }
  show_notes(done.check(), console);
  return done;
}

}  // namespace onnxsat::cli
