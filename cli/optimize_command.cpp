#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/check_output.h"
#include "cli/commands.h"
#include "cli/explain_options.h"
#include "cli/folder_record.h"
#include "cli/folder_run.h"
#include "cli/input_options.h"
#include "cli/search_options.h"
#include "cli/summary.h"
#include "cli/target_options.h"
#include "frontend/model_file.h"
#include "io/error.h"
#include "io/file.h"
#include "optimizer/opset_advice.h"
#include "optimizer/tune.h"
#include "runtime/npz.h"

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

// They name one file, or print more than a table's row can hold.
constexpr std::array kForOneModel = {"--inputs",   "--explain",     "--rule-table",
                                     "--variants", "--dump-egraph", "--report"};
constexpr std::array kNoEffectOnResults = {"--jobs", "--json", "--quiet"};

class Optimize : public Command {
 public:
  void declare(Parser& parser) override {
    parser_ = parser;
    parser.argument("IN", input_, "The model, as .onnx or .onnxtxt, or a folder of models");
    parser.argument("OUT", output_, "Where to write the result, which may be IN");
    parser.flag("--no-check", no_check_, "Skip the numeric comparison with the input");
    parser.count("--jobs", 1, jobs_, "How many models of a folder to do at once (default 1)");
    inputs_.declare(parser);
    parser.flag("--ignore-missing-dims", ignore_missing_dims_,
                "Ignore a --dim that the model lacks, as in a folder");
    target_.declare(parser);
    parser.flag("--tune", tune_, "Time the best few candidates here, and keep the fastest");
    search_.declare(parser);
    explain_.declare(parser);
  }

  ExitCode run(Console& console) override {
    std::error_code ignored;
    is_folder_ = std::filesystem::is_directory(input_, ignored);
    return is_folder_ ? run_folder(console) : run_file(console);
  }

 private:
  ExitCode run_file(Console& console) {
    io::check_writable(output_);
    optimizer::Options options = search_options(console);
    explain_.prepare(options);
    console.progress("reading");
    tensor::Model model = search_.read(input_);
    verify::InputHints hints = inputs_.hints();
    if (ignore_missing_dims_) hints.dims = verify::applicable_hints(model.graph, hints).dims;
    const Json result = optimize({input_, output_}, std::move(model), std::move(hints),
                                 std::move(options), console);
    console.write_json(result);
    if (result["check"]["status"] != "failed") return kDone;
    console.error(optimizer::difference_message(input_, result["check"]["message"]));
    return kDifferent;
  }

  ExitCode run_folder(Console& console) {
    FolderRun run{input_, output_, static_cast<std::size_t>(jobs_.value_or(1))};
    for (const GivenOption& option : parser_->given()) {
      if (std::ranges::contains(kForOneModel, option.name)) {
        throw Error(option.name, option.name == "--inputs"
                                     ? "in a folder, put NAME.inputs.npz beside each NAME.onnx"
                                     : "it takes one model, not a folder");
      }
      if (!std::ranges::contains(kNoEffectOnResults, option.name)) run.options.push_back(option);
    }
    if (run.jobs > 1 && (tune_ || target_.is_measured()))
      console.warn("jobs that run at once disturb each other's timings");
    const optimizer::Options options = search_options(console);
    const verify::InputHints dims = inputs_.hints();
    target_.check();
    run.dims.append_range(std::views::keys(dims.dims));
    run.optimize = [&](const ModelFiles& files, Console& own_console) {
      tensor::Model model = search_.read(files.input);
      verify::InputHints hints = verify::applicable_hints(model.graph, dims);
      if (!files.sample.empty()) hints.inputs = runtime::read_npz(files.sample);
      const auto used = std::views::keys(hints.dims) | std::ranges::to<std::vector>();
      // A model that is replaced by its result no longer needs its old data.
      const Json data =
          files.is_in_place() ? Json::object() : stamps_of(frontend::data_files_of(model));
      Json result = optimize(files, std::move(model), std::move(hints), options, own_console);
      result["dims"] = used;
      result["data"].update(data);
      return result;
    };
    return run_over_folder(run, console);
  }

  optimizer::Options search_options(Console& console) {
    optimizer::Options options = search_.options(console);
    if (tune_ && options.objective != cost::Objective::latency)
      throw Error("--tune", "it times latency, so it does not go with --objective memory");
    options.will_tune = tune_;
    return options;
  }

  // Writes the result unless it fails the check, and gives the JSON.
  Json optimize(const ModelFiles& files, tensor::Model model, verify::InputHints hints,
                optimizer::Options options, Console& console) const {
    search_.cut(model, hints, options);
    options.context = target_.context(model, hints, console);
    options.inputs = hints.inputs;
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
    std::optional<std::string> data_file;
    if (check.status != verify::CheckStatus::failed)
      data_file = frontend::write_model(optimization.output(), files.output).data_file;
    Json result = summary_json(optimization, check);
    if (tune_)
      result["tuning"] = {{"ratios", tuning.ratios},
                          {"kept", tuning.kept ? Json(*tuning.kept) : Json()}};
    if (is_folder_ && data_file) result["data"] = stamps_of({*data_file});
    // The table sums up.
    if (is_folder_) return result;

    ExplainOptions::Outcome outcome{files.input, files.output, optimization, check};
    if (!no_check_) outcome.checking = {hints, search_.fast_math()};
    if (tuning.kept) outcome.measured = tuning.ratios[*tuning.kept];
    explain_.show(outcome, console, result);
    console.summarize(summary_text(optimization, check) +
                      tuning_line(tuning, optimization.initializers_frozen() > 0));
    if (const auto advice = console.quiet ? std::nullopt : optimizer::advise_opset(optimization)) {
      console.note(fmt::format("with --opset {} the modelled cost would be {:.2f} of this result's",
                               advice->opset, advice->ratio));
    }
    return result;
  }

  verify::CheckResult run_check(const optimizer::Optimization& optimization,
                                const verify::InputHints& hints, Console& console) const {
    if (no_check_) return {.message = "--no-check was given"};
    console.progress("checking");
    verify::CheckResult check = verify::check_numerically(
        optimization.input(), optimization.output(), {hints, search_.fast_math()});
    show_notes(check, console);
    if (check.status == verify::CheckStatus::skipped &&
        (console.quiet || console.json_path == "-" || is_folder_)) {
      console.warn("the result is not checked: " + check.message);
    }
    return check;
  }

  std::optional<Parser> parser_;
  std::string input_;
  std::string output_;
  bool is_folder_ = false;
  bool ignore_missing_dims_ = false;
  bool no_check_ = false;
  bool tune_ = false;
  std::optional<std::int64_t> jobs_;
  InputOptions inputs_;
  TargetOptions target_;
  SearchOptions search_;
  ExplainOptions explain_;
};

}  // namespace

std::unique_ptr<Command> optimize_command() { return std::make_unique<Optimize>(); }

}  // namespace onnxsat::cli
