#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/explain_options.h"
#include "cli/shared_options.h"
#include "cli/summary.h"
#include "frontend/model_file.h"
#include "io/error.h"
#include "io/file.h"
#include "optimizer/opset_advice.h"
#include "optimizer/tune.h"

namespace onnxsat::cli {
namespace {

std::string tuning_line(const optimizer::Tuning& tuning, bool initializers_frozen) {
  if (tuning.ratios.empty()) return "";
  const std::string kept = tuning.kept
                               ? fmt::format("the one at {:.3f}", tuning.ratios[*tuning.kept])
                               : "the input's form";
  return fmt::format("tune    measured {:.3f} of the input's latency{}; kept {}\n",
                     fmt::join(tuning.ratios, ", "),
                     initializers_frozen ? " with constant initializers" : "", kept);
}

class Optimize : public Command {
 public:
  void declare(Parser& parser) override {
    parser.argument("IN", input_, "The model: .onnx or .onnxtxt");
    parser.argument("OUT", output_, "Where to write the result, which may be IN");
    parser.flag("--no-check", no_check_, "Skip the numeric comparison with the input");
    inputs_.declare(parser);
    target_.declare(parser);
    parser.flag("--tune", tune_, "Time the best few candidates here, and keep the fastest");
    search_.declare(parser);
    explain_.declare(parser);
  }

  ExitCode run(Console& console) override {
    io::check_writable(output_);
    optimizer::Options options = search_.options(console);
    explain_.prepare(options);
    console.progress("reading");
    tensor::Model model = search_.read(input_);
    const verify::InputHints hints = inputs_.hints();
    options.context = target_.context(model, hints, console);
    options.inputs = hints.inputs;
    if (tune_ && options.objective != cost::Objective::latency)
      throw Error("--tune", "it times latency, so it does not go with --objective memory");
    const auto timed_on = tune_ ? verify::typical_inputs(model, hints) : runtime::NamedTensors{};

    optimizer::Optimization optimization(std::move(model), std::move(options));
    if (const int frozen = optimization.initializers_frozen(); frozen > 0) {
      console.note(
          fmt::format("{} initializers that were listed as inputs are now constants; "
                      "--initializers overridable keeps them",
                      frozen));
    }
    const auto tuning = tune_ ? optimizer::tune(optimization, timed_on) : optimizer::Tuning{};
    const verify::CheckResult check = run_check(optimization, hints, console);
    const bool failed = check.status == verify::CheckStatus::failed;
    if (!failed) frontend::write_model(optimization.output(), output_);
    Json result = summary_json(optimization, check);
    ExplainOptions::Outcome outcome{input_, output_, optimization, check};
    if (!no_check_) outcome.checking = {hints, search_.fast_math()};
    if (tuning.kept) outcome.measured = tuning.ratios[*tuning.kept];
    explain_.show(outcome, console, result);
    console.summarize(summary_text(optimization, check) +
                      tuning_line(tuning, optimization.initializers_frozen() > 0));
    if (const auto advice = console.quiet ? std::nullopt : optimizer::advise_opset(optimization)) {
      console.note(fmt::format("with --opset {} the modelled cost would be {:.2f} of this result's",
                               advice->opset, advice->ratio));
    }
    if (tune_)
      result["tuning"] = {{"ratios", tuning.ratios},
                          {"kept", tuning.kept ? Json(*tuning.kept) : Json()}};
    console.write_json(result);
    if (failed)
      console.error(
          fmt::format("{}: the result differs, so nothing was written: {}", input_, check.message));
    return failed ? kDifferent : kDone;
  }

 private:
  verify::CheckResult run_check(const optimizer::Optimization& optimization,
                                const verify::InputHints& hints, Console& console) const {
    if (no_check_) return {.message = "--no-check was given"};
    console.progress("checking");
    verify::CheckResult check = verify::check_numerically(
        optimization.input(), optimization.output(), {hints, search_.fast_math()});
    show_notes(check, console);
    if (check.status == verify::CheckStatus::skipped &&
        (console.quiet || console.json_path == "-")) {
      console.warn("the result is not checked: " + check.message);
    }
    return check;
  }

  std::string input_;
  std::string output_;
  bool no_check_ = false;
  bool tune_ = false;
  InputOptions inputs_;
  TargetOptions target_;
  SearchOptions search_;
  ExplainOptions explain_;
};

}  // namespace

std::unique_ptr<Command> optimize_command() { return std::make_unique<Optimize>(); }

}  // namespace onnxsat::cli
