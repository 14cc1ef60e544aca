#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/explain_options.h"
#include "cli/pipeline_options.h"

namespace onnxsat::cli {

// The options of `optimize` that only a folder has.
struct FolderOptions {
  std::optional<std::int64_t> jobs;
  std::string model_list;
  std::string listing;

  void declare(Parser& parser);
  // Throws Error if one was given that has no meaning for a file.
  void require_none() const;
};

// What `optimize` was asked to do with a folder.
struct FolderRequest {
  const std::string& input;
  const std::string& output;
  std::vector<GivenOption> given;
  const FolderOptions& folder;
  PipelineOptions& pipeline;
  const ExplainOptions& explain;
};

ExitCode optimize_folder(const FolderRequest& request, Console& console);

}  // namespace onnxsat::cli
