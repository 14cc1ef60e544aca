#include "io/file_guard.h"

#include <sys/stat.h>

#include "io/destination.h"
#include "io/error.h"
#include "io/wording.h"

namespace onnxsat::io {
namespace {

thread_local FileGuard* current_guard = nullptr;

[[noreturn]] void refuse_to_replace(const std::string& output, const std::string& input) {
  throw Error(output, "cannot write it: this run reads it" +
                          (input == output ? "" : " as " + printable(input)));
}

}  // namespace

FileGuard::FileGuard() : hidden_(std::exchange(current_guard, this)) {}

FileGuard::~FileGuard() { current_guard = hidden_; }

std::optional<FileGuard::Version> FileGuard::version_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return Version{{status.st_dev, status.st_ino}, {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

void FileGuard::allow_replacing(const std::string& path) {
  if (current_guard != nullptr && !is_stream(path))
    current_guard->replaceable_.insert(entry_path(path));
}

std::optional<std::string> FileGuard::read_as(const std::string& path) {
  const auto file = version_of(path);
  if (current_guard == nullptr || !file) return std::nullopt;
  const auto found = current_guard->read_.find(file->first);
  // What was read may be gone, and its inode in use again.
  if (found == current_guard->read_.end() || version_of(found->second) != file) return std::nullopt;
  return found->second;
}

bool FileGuard::holds_what_was_written(const std::string& path) {
  if (current_guard == nullptr) return false;
  const auto found = current_guard->written_.find(entry_path(path));
  return found != current_guard->written_.end() && found->second == version_of(path);
}

void FileGuard::before_reading(const std::string& path) {
  const auto file = version_of(path);
  if (current_guard == nullptr || !file || holds_what_was_written(path)) return;
  for (const auto& [entry, output] : current_guard->announced_) {
    if (!current_guard->replaceable_.contains(entry) && version_of(entry) == file)
      refuse_to_replace(output, path);
  }
  current_guard->read_[file->first] = path;
}

void FileGuard::announce_output(const std::string& path) {
  before_writing(path);
  if (current_guard != nullptr) current_guard->announced_.emplace(entry_path(path), path);
}

void FileGuard::before_writing(const std::string& path) {
  if (current_guard == nullptr) return;
  const std::string entry = entry_path(path);
  if (current_guard->replaceable_.contains(entry)) return;
  if (const auto input = read_as(path)) refuse_to_replace(path, *input);
  if (current_guard->announced_.contains(entry) && current_guard->written_.contains(entry))
    throw Error(path, "cannot write it: it holds another result of this run");
}

void FileGuard::before_renaming(const std::string& temporary, const std::string& path) {
  if (current_guard != nullptr) current_guard->written_[entry_path(path)] = version_of(temporary);
}

}  // namespace onnxsat::io
