#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/explain_options.h"
#include "cli/optimize_folder.h"
#include "cli/summary.h"
#include "frontend/model_file.h"
#include "io/file.h"
#include "io/wording.h"
#include "optimizer/opset_advice.h"
#include "optimizer/size_advice.h"

namespace onnxsat::cli {
namespace {

class Optimize : public Command {
 public:
  void declare(Parser& parser) override {
    parser_ = parser;
    parser.argument("IN", input_, "The model, as .onnx or .onnxtxt, or a folder of models");
    parser.argument("OUT", output_, "Where to write the result, which may be IN");
    parser.flag("--no-check", pipeline_.no_check, "Skip the numeric comparison with the input");
    pipeline_.check_flags.declare(parser);
    folder_.declare(parser);
    pipeline_.inputs.declare(parser);
    parser.flag("--ignore-missing-dims", ignore_missing_dims_,
                "Ignore a --dim that the model lacks, as in a folder");
    pipeline_.target.declare(parser);
    parser.flag("--tune", pipeline_.tune,
                "Time the best few candidates here, and keep the fastest");
    pipeline_.search.declare(parser);
    explain_.declare(parser);
  }

  ExitCode run(Console& console) override {
    std::error_code ignored;
    if (!std::filesystem::is_directory(input_, ignored)) return run_file(console);
    return optimize_folder({input_, output_, parser_->given(), folder_, pipeline_, explain_},
                           console);
  }

 private:
  ExitCode run_file(Console& console) {
    folder_.require_none();
    io::check_writable(output_);
    optimizer::Options options = pipeline_.options(console);
    explain_.prepare(options);
    console.progress("reading");
    tensor::Model model = pipeline_.search.read(input_);
    frontend::check_destination(model, output_);
    verify::InputHints hints = pipeline_.inputs.hints(model.graph);
    if (ignore_missing_dims_) hints.dims = verify::applicable_hints(model.graph, hints).dims;

    const optimizer::Optimization done =
        pipeline_.run(std::move(model), hints, std::move(options), console);
    warn_if_unchecked(done, console);
    for (const std::string& note : frontend::write_model(done.output(), output_).notes)
      console.note(note);

    Json result = summary_json(done);
    explain_.show({input_, output_, done}, console, result);
    console.summarize(summary_text(done));
    if (const auto advice = console.quiet ? std::nullopt : optimizer::advise_opset(done)) {
      console.note(fmt::format("with --opset {} the modelled cost would be {:.2f} of this result's",
                               advice->opset, advice->ratio));
    }
    if (const auto advice = console.quiet ? std::nullopt : optimizer::advise_sizes(done)) {
      const std::string shapes = fmt::to_string(fmt::join(advice->input_shapes, " --input-shape "));
      console.note(fmt::format(
          "if your sizes never vary, --input-shape {} would make the modelled cost {:.2f} of this "
          "result's",
          io::printable(shapes), advice->ratio));
    }
    if (const auto loss = console.quiet ? std::nullopt : optimizer::loss_at_larger_sizes(done)) {
      console.note(fmt::format(
          "at {} times these sizes the modelled cost is {:.2f} of the input's; if they occur, add "
          "--inputs of that size",
          loss->factor, loss->ratio));
    }
    console.write_json(result);
    return kDone;
  }

  std::optional<Parser> parser_;
  std::string input_;
  std::string output_;
  bool ignore_missing_dims_ = false;
  FolderOptions folder_;
  PipelineOptions pipeline_;
  ExplainOptions explain_;
};

}  // namespace

std::unique_ptr<Command> optimize_command() { return std::make_unique<Optimize>(); }

}  // namespace onnxsat::cli
