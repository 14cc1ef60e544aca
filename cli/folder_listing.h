#pragma once

// Which models a folder run does, and where their results go.

#include <string>
#include <vector>

#include "cli/console.h"

namespace onnxsat::cli {

struct ModelFiles {
  // The result's path within the output folder.
  std::string name;
  std::string input;
  std::string output;
  // The .npz file beside the model, if there is one.
  std::string sample;

  // Whether writing the output changes what the input's path leads to.
  [[nodiscard]] bool is_in_place() const;
};

// Those below a folder, sorted, without the results of earlier runs.
std::vector<ModelFiles> find_models(const std::string& folder, const std::string& outputs,
                                    Console& console);

// A list has a path on each line, or after each a NUL. A path within the folder is mirrored in the
// outputs, and an absolute one gives its result only its file name. Throws Error.
std::vector<ModelFiles> read_model_list(const std::string& list, const std::string& folder,
                                        const std::string& outputs);
void write_model_list(const std::string& list, const std::vector<ModelFiles>& models);

}  // namespace onnxsat::cli
