#include <fmt/format.h>

#include "cli/commands.h"
#include "cost/measuring/calibrate.h"
#include "io/file.h"
#include "io/wording.h"

namespace onnxsat::cli {
namespace {

class Calibrate : public Command {
 public:
  void declare(Parser& parser) override {
    parser.argument("OUT", output_, "Where to write the profile, for --target");
    parser.number("--time-limit", "SECONDS", 0, time_limit_,
                  "Stop repeating the benchmarks after this long (default 75)");
  }

  ExitCode run(Console& console) override {
    io::check_writable(output_);
    cost::CalibrationOptions options;
    options.seconds = time_limit_.value_or(options.seconds);
    options.progress = [&](std::size_t done, std::size_t total) {
      console.progress(fmt::format("timing kernels: {}%", 100 * done / total));
    };
    const cost::Calibration calibration = cost::calibrate(options);
    io::write_file(output_, calibration.profile);
    console.summarize(fmt::format(
        "fitted to {} benchmarks on {}, within {:.1f}% at the median\nuse it with --target {}\n",
        calibration.results.size(), io::printable(cost::processor_name()),
        100 * calibration.median_error, io::printable(output_)));
    console.write_json_text(calibration.profile);
    return kDone;
  }

 private:
  std::string output_;
  std::optional<double> time_limit_;
};

}  // namespace

std::unique_ptr<Command> calibrate_command() { return std::make_unique<Calibrate>(); }

}  // namespace onnxsat::cli
