#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/runner_options.h"
#include "cost/measuring/calibrate.h"
#include "io/file.h"
#include "io/file_guard.h"
#include "io/wording.h"
#include "runtime/runner.h"

namespace onnxsat::cli {
namespace {

class Calibrate : public Command {
 public:
  void declare(Parser& parser) override {
    parser.argument("OUT", output_, "Where to write the profile, for --target");
    parser.text("--target", "NAME|FILE", target_,
                "The profile to start from (default: the runner's)");
    runner_.declare(parser);
    parser.number("--time-limit", "SECONDS", 0, time_limit_,
                  "Stop repeating the benchmarks after this long (default 75)");
  }

  ExitCode run(Console& console) override {
    io::check_writable(output_);
    io::FileGuard::allow_replacing(output_);
    const cost::Context context = runner_.start(target_);
    cost::CalibrationOptions options;
    options.seconds = time_limit_.value_or(options.seconds);
    options.progress = [&](std::size_t done, std::size_t total) {
      console.progress(fmt::format("timing kernels: {}%", 100 * done / total));
    };
    const cost::Calibration calibration =
        cost::calibrate(*context.profile, *context.runner, options);
    if (!calibration.refusals.empty()) {
      console.note(fmt::format("{} benchmarks did not run; of the first, {}",
                               calibration.refusals.size(), calibration.refusals.front()));
    }
    io::write_file(output_, calibration.profile);
    console.summarize(fmt::format(
        "fitted to {} benchmarks in {}, within {:.1f}% at the median\nuse it with --target {}\n",
        calibration.benchmarks, io::printable(calibration.setting), 100 * calibration.median_error,
        io::printable(output_)));
    console.write_json_text(calibration.profile);
    return kDone;
  }

 private:
  std::string output_;
  std::string target_;
  RunnerOptions runner_;
  std::optional<double> time_limit_;
};

}  // namespace

std::unique_ptr<Command> calibrate_command() { return std::make_unique<Calibrate>(); }

}  // namespace onnxsat::cli
