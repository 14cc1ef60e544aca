#pragma once

// What has been done in an output folder, kept there so that a later run can skip it. Files are
// known by stamps, which are taken afresh in each run: no path of an earlier run is trusted.

#include <map>
#include <span>
#include <string>

namespace onnxsat::cli {

// How a result was made.
struct RecordEntry {
  // The absolute path of the model.
  std::string source;
  // Of the program, the options and the sample inputs; of the model; and of the result.
  std::string options_stamp;
  std::string source_stamp;
  std::string result_stamp;
  // What the command said of it, as JSON.
  std::string figures;

  // Whether that file is the result, its data aside.
  [[nodiscard]] bool made(const std::string& path) const;
};

class FolderRecord {
 public:
  // Throws Error if the folder has a record that cannot be read.
  explicit FolderRecord(std::string folder);

  static std::string path_in(const std::string& folder);
  // Whether a run has written results there.
  static bool exists_in(const std::string& folder);

  // By io::printable() of the result's path within the folder.
  [[nodiscard]] const std::map<std::string, RecordEntry>& entries() const { return entries_; }
  [[nodiscard]] const RecordEntry* find(const std::string& name) const;
  // Writes the file at once, so that an interrupted run loses nothing, and keeps what other runs
  // have stored meanwhile.
  void store(const std::string& name, const RecordEntry& entry);

 private:
  void refresh();

  std::string folder_;
  // The file as it was last read or written.
  std::string text_;
  std::map<std::string, RecordEntry> entries_;
};

// A hash of a file's content, or of the files in a folder. Empty if there is neither, and never
// the same twice for a pipe.
std::string content_stamp(const std::string& path);
// With the size and the time of change, and the same for a model's data files.
std::string stamp_of(const std::string& path, std::span<const std::string> data_files = {});

}  // namespace onnxsat::cli
