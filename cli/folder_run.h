#pragma once

// `optimize` over a folder of models.

#include <functional>
#include <string>
#include <vector>

#include "cli/command_line.h"

namespace onnxsat::cli {

struct ModelFiles {
  std::string input;
  std::string output;
  // The .npz file beside the model, if there is one.
  std::string sample;
};

struct FolderRun {
  std::string input;
  std::string output;
  std::size_t jobs = 1;
  // The options that shape a result. A model that was done with others is done again.
  std::vector<GivenOption> options;
  // Called in a process of its own for each model. Gives the command's JSON, or throws.
  std::function<Json(const ModelFiles&, Console&)> optimize;
};

ExitCode run_over_folder(const FolderRun& run, Console& console);

// The error for a result that failed the check.
std::string difference_message(const std::string& model, const std::string& difference);

}  // namespace onnxsat::cli
