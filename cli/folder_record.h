#pragma once

// What has been done in an output folder, kept there so that a later run can skip it.

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "cli/console.h"

namespace onnxsat::cli {

class FolderRecord {
 public:
  // Throws Error if the folder has a record that cannot be read.
  explicit FolderRecord(const std::filesystem::path& folder);

  // Whether a run has written results there.
  static bool exists_in(const std::filesystem::path& folder);

  // The model's figures, if they were stored with that same stamp and its data files are as then.
  [[nodiscard]] std::optional<Json> find(const std::string& model, const std::string& stamp) const;
  // Writes the file at once, so that an interrupted run loses nothing.
  void store(const std::string& model, const std::string& stamp, const Json& data_stamps,
             const Json& figures);

 private:
  std::string path_;
  // Sorted, so that it does not depend on which job ends first.
  nlohmann::json models_ = nlohmann::json::object();
};

// A file's size and time of change, or nothing for anything else.
std::string stamp_of(const std::filesystem::path& file);
// Those of several files, by absolute path.
Json stamps_of(const std::vector<std::string>& files);

}  // namespace onnxsat::cli
