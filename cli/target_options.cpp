#include "cli/target_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cost/measuring/runner_choice.h"
#include "cost/measuring/timer.h"
#include "io/wording.h"

namespace onnxsat::cli {

void TargetOptions::declare(Parser& parser) {
  parser.section("Target");
  parser.text("--target", "NAME|FILE", target_,
              fmt::format("{}, or a profile file (default {}, or the runner's)",
                          fmt::join(cost::builtin_profiles(), ", "), cost::kDefaultTarget));
  parser.choice("--cost", {"analytic", "measured"}, cost_,
                "Model the kernels (default), or time them");
  runner_.declare(parser);
  parser.count("--threads", 1, threads_, "How many threads the model will run on (default 1)");
}

cost::Context TargetOptions::open() const {
  if (times_models_ || is_measured()) return runner_.start(target_);
  if (runner_.is_given()) {
    throw Error(
        "",
        "a runner has no use here: nothing is timed without --cost measured, optimize's --tune or "
        "compare's --measure; to model a runtime, pass --target");
  }
  return {.profile = cost::load_profile(target_.empty() ? cost::kDefaultTarget : target_)};
}

void TargetOptions::check() const { std::ignore = open(); }

cost::Context TargetOptions::context(const optimizer::TypicalRun& run, Console& console) const {
  cost::Context context = open();
  context.threads = static_cast<int>(threads_.value_or(1));
  if (context.runner && cost::runtime_of(*context.profile).empty()) {
    console.note(fmt::format("the target '{}' names no runtime; times are those of {}",
                             io::printable(cost::name_of(*context.profile)),
                             io::printable(context.runner->identity().description)));
  }
  if (is_measured()) {
    context.timer = cost::open_timer(context, "", [&console](const Error& refusal) {
      console.warn(
          fmt::format("some kernels keep their modelled times; of the first, {}", refusal.what()));
    });
  }
  context.sizes = run.sizes;
  if (!run.assumed.empty()) {
    console.note(fmt::format("costs assume {}; pass --dim or --inputs for your sizes",
                             fmt::join(run.assumed, ", ")));
  }
  return context;
}

}  // namespace onnxsat::cli
