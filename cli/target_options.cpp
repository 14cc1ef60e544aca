#include "cli/target_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cost/measuring/timer.h"

namespace onnxsat::cli {

void TargetOptions::declare(Parser& parser) {
  parser.section("Target");
  parser.text("--target", "NAME|FILE", target_,
              "ort-cpu (default), portable, generic, gpu, npu, or a profile file");
  parser.choice("--cost", {"analytic", "measured"}, cost_,
                "Model the kernels (default), or time them on this machine");
  parser.count("--threads", 1, threads_, "How many threads the model will run on (default 1)");
}

void TargetOptions::check() const { cost::load_profile(target_); }

cost::Context TargetOptions::context(const optimizer::TypicalRun& run, Console& console) const {
  cost::Context context{.profile = cost::load_profile(target_),
                        .threads = static_cast<int>(threads_.value_or(1))};
  if (is_measured()) context.timer = cost::open_timer(context);
  context.sizes = run.sizes;
  if (!run.assumed.empty()) {
    console.note(fmt::format("costs assume {}; pass --dim or --inputs for your sizes",
                             fmt::join(run.assumed, ", ")));
  }
  return context;
}

}  // namespace onnxsat::cli
