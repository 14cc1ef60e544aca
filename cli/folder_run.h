#pragma once

// `optimize` over a folder of models.

#include <functional>
#include <string>
#include <vector>

#include "cli/command_line.h"
#include "cli/folder_listing.h"

namespace onnxsat::cli {

struct FolderRun {
  std::string input;
  std::string output;
  std::size_t jobs = 1;
  std::vector<ModelFiles> models;
  // Whether those come from a list, and so may be only some of the folder's.
  bool is_partial = false;
  // False if more is asked for than the record holds.
  bool may_skip = true;
  // The options that shape a result. A model that was done with others is done again.
  std::vector<GivenOption> options;
  // The names given to --dim.
  std::vector<std::string> dims;
  // Called in a process of its own for each model. Gives the command's JSON, with the `dims` that
  // the model has, or throws.
  std::function<Json(const ModelFiles&, Console&)> optimize;
};

// Throws the Error that the run would if its results were in the way of its inputs or each other.
void check_folder_run(const FolderRun& run, const Console& console);
ExitCode run_over_folder(const FolderRun& run, Console& console);

}  // namespace onnxsat::cli
