#pragma once

#include <span>

#include "cli/folder_run.h"
#include "cli/pipeline_options.h"

namespace onnxsat::cli {

// `optimize` on each model of a folder. `run` comes with its paths and its number of jobs.
ExitCode optimize_folder(FolderRun run, std::span<const GivenOption> given,
                         PipelineOptions& pipeline, Console& console);

}  // namespace onnxsat::cli
