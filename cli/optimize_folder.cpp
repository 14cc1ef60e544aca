#include "cli/optimize_folder.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/summary.h"
#include "frontend/model_file.h"
#include "io/error.h"

namespace onnxsat::cli {
namespace {

// They name one file, or print more than a table's row can hold.
constexpr std::array kForOneModel = {"--inputs",   "--explain",     "--rule-table",
                                     "--variants", "--dump-egraph", "--report"};
constexpr std::array kNoEffectOnResults = {"--jobs", "--json", "--quiet"};

Json optimize_member(const ModelFiles& files, const PipelineOptions& pipeline,
                     const optimizer::Options& options, Console& console) {
  tensor::Model model = pipeline.search.read(files.input);
  frontend::check_destination(model, files.output);
  verify::InputHints hints = verify::applicable_hints(model.graph, pipeline.inputs.dims());
  if (!files.sample.empty()) hints.inputs = verify::read_inputs(files.sample, model.graph);
  const auto used = std::views::keys(hints.dims) | std::ranges::to<std::vector>();

  const optimizer::Optimization done = pipeline.run(std::move(model), hints, options, console);
  warn_if_unchecked(done, console);
  const frontend::WrittenModel written = frontend::write_model(done.output(), files.output);
  for (const std::string& note : written.notes) console.note(note);

  Json result = summary_json(done);
  result["dims"] = used;
  return result;
}

}  // namespace

ExitCode optimize_folder(FolderRun run, std::span<const GivenOption> given,
                         PipelineOptions& pipeline, Console& console) {
  for (const GivenOption& option : given) {
    if (std::ranges::contains(kForOneModel, option.name)) {
      throw Error(option.name, option.name == "--inputs"
                                   ? "in a folder, put NAME.inputs.npz beside each NAME.onnx"
                                   : "it takes one model, not a folder");
    }
    if (!std::ranges::contains(kNoEffectOnResults, option.name)) run.options.push_back(option);
  }
  if (run.jobs > 1 && (pipeline.tune || pipeline.target.is_measured()))
    console.warn("jobs that run at once disturb each other's timings");
  const optimizer::Options options = pipeline.options(console);
  const verify::InputHints dims = pipeline.inputs.dims();
  pipeline.target.check();
  run.dims.append_range(std::views::keys(dims.dims));
  run.optimize = [&](const ModelFiles& files, Console& own_console) {
    return optimize_member(files, pipeline, options, own_console);
  };
  run.models = find_models(run.input, run.output, console);
  if (run.models.empty()) throw Error(run.input, "the folder has no .onnx or .onnxtxt file");
  return run_over_folder(run, console);
}

}  // namespace onnxsat::cli
