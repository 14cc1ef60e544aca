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

  [[nodiscard]] bool is_in_place() const;
};

struct FolderRun {
  std::string input;
  std::string output;
  std::size_t jobs = 1;
  // The options that shape a result. A model that was done with others is done again.
  std::vector<GivenOption> options;
  // The names given to --dim.
  std::vector<std::string> dims;
  // Called in a process of its own for each model. Gives the command's JSON, with the `dims` that
  // the model has and the stamps of the external `data` read and written, or throws.
  std::function<Json(const ModelFiles&, Console&)> optimize;
};

ExitCode run_over_folder(const FolderRun& run, Console& console);

}  // namespace onnxsat::cli
