#pragma once

// A run's inputs are not all named in its arguments, nor are its outputs: a model names its data,
// and variants take their names from the result. So the files are compared where they are opened.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

namespace onnxsat::io {

// While one exists, the functions of file.h refuse in its thread to write a file that they read,
// under any name and in either order, and to write one announced output twice. A new guard hides
// the one before it. Without a guard, the static functions do nothing.
class FileGuard {
 public:
  FileGuard();
  FileGuard(const FileGuard&) = delete;
  FileGuard& operator=(const FileGuard&) = delete;
  ~FileGuard();

  // For a file that is meant to be read and replaced.
  static void allow_replacing(const std::string& path);
  // The name under which that file was read, if it was.
  static std::optional<std::string> read_as(const std::string& path);
  // Whether the path still holds what was written to it under this guard.
  static bool holds_what_was_written(const std::string& path);

  // The first three throw Error.
  static void before_reading(const std::string& path);
  static void announce_output(const std::string& path);
  static void before_writing(const std::string& path);
  // `temporary` is complete, and is about to be renamed.
  static void before_renaming(const std::string& temporary, const std::string& path);

 private:
  // A device and an inode.
  using FileId = std::pair<std::uint64_t, std::uint64_t>;
  // With the time of change, since inodes are used again.
  using Version = std::pair<FileId, std::pair<std::int64_t, std::int64_t>>;

  static std::optional<Version> version_of(const std::string& path);

  FileGuard* hidden_;
  std::map<FileId, std::string> read_;
  // These are by entry_path().
  std::set<std::string> replaceable_;
  std::map<std::string, std::string> announced_;
  std::map<std::string, std::optional<Version>> written_;
};

}  // namespace onnxsat::io
