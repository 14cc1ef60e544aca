#include "cli/optimize_folder.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/folder_run.h"
#include "cli/summary.h"
#include "frontend/model_file.h"
#include "io/error.h"

namespace onnxsat::cli {
namespace {

// They name one file, or print more than a table's row can hold.
constexpr std::array kForOneModel = {"--explain", "--rule-table", "--variants", "--dump-egraph",
                                     "--report"};
constexpr std::array kNoEffectOnResults = {"--jobs", "--json", "--quiet", "--models",
                                           "--ignore-missing-dims"};

bool is_one_listed_model(const FolderRun& run) { return run.is_partial && run.models.size() == 1; }

FolderRun plan_folder_run(const FolderRequest& request, Console& console) {
  const std::string& list = request.folder.model_list;
  FolderRun run{.input = request.input,
                .output = request.output,
                .jobs = static_cast<std::size_t>(request.folder.jobs.value_or(1)),
                .models = list.empty() ? find_models(request.input, request.output, console)
                                       : read_model_list(list, request.input, request.output),
                .is_partial = !list.empty()};
  for (const GivenOption& option : request.given) {
    if (option.name == "--inputs") {
      if (!is_one_listed_model(run))
        throw Error(option.name, "in a folder, put NAME.inputs.npz beside each NAME.onnx");
      run.models[0].sample.clear();
    } else if (std::ranges::contains(kForOneModel, option.name)) {
      if (!is_one_listed_model(run)) throw Error(option.name, "it takes one model, not a folder");
      run.may_skip = false;
    }
    if (!std::ranges::contains(kNoEffectOnResults, option.name)) run.options.push_back(option);
  }
  return run;
}

Json optimize_member(const ModelFiles& files, const FolderRequest& request,
                     const optimizer::Options& options, bool is_alone, Console& console) {
  const PipelineOptions& pipeline = request.pipeline;
  tensor::Model model = pipeline.search.read(files.input);
  frontend::check_destination(model, files.output);
  verify::InputHints hints = pipeline.inputs.hints(model.graph);
  hints.dims = verify::applicable_hints(model.graph, pipeline.inputs.dims()).dims;
  if (!files.sample.empty()) hints.inputs = verify::read_inputs(files.sample, model.graph);
  const auto used = std::views::keys(hints.dims) | std::ranges::to<std::vector>();

  const optimizer::Optimization done = pipeline.run(std::move(model), hints, options, console);
  warn_if_unchecked(done, console);
  for (const std::string& note : frontend::write_model(done.output(), files.output).notes)
    console.note(note);

  Json result = summary_json(done);
  if (is_alone) {
    request.explain.show({files.input, files.output, done}, console, result);
    console.summarize(summary_text(done) + "\n");
  }
  result["dims"] = used;
  return result;
}

}  // namespace

void FolderOptions::declare(Parser& parser) {
  parser.count("--jobs", 1, jobs, "How many models of a folder to do at once (default 1)");
  parser.text("--models", "FILE", model_list, "Do only the folder's models in this list");
  parser.text("--list-models", "FILE", listing, "Only write the list of the folder's models");
}

void FolderOptions::require_none() const {
  if (!model_list.empty() || !listing.empty())
    throw Error(listing.empty() ? "--models" : "--list-models", "IN must then be a folder");
}

ExitCode optimize_folder(const FolderRequest& request, Console& console) {
  FolderRun run = plan_folder_run(request, console);
  if (!request.folder.listing.empty()) {
    check_folder_run(run, console);
    write_model_list(request.folder.listing, run.models);
    console.write_json({{"count", run.models.size()}});
    return kDone;
  }
  if (run.models.empty() && !run.is_partial)
    throw Error(run.input, "the folder has no .onnx or .onnxtxt file");
  PipelineOptions& pipeline = request.pipeline;
  if (run.jobs > 1 && (pipeline.tune || pipeline.target.is_measured()))
    console.warn("jobs that run at once disturb each other's timings");
  optimizer::Options options = pipeline.options(console);
  request.explain.prepare(options);
  const verify::InputHints dims = pipeline.inputs.dims();
  pipeline.target.check();
  run.dims.append_range(std::views::keys(dims.dims));
  run.optimize = [&](const ModelFiles& files, Console& own_console) {
    return optimize_member(files, request, options, is_one_listed_model(run), own_console);
  };
  return run_over_folder(run, console);
}

}  // namespace onnxsat::cli
