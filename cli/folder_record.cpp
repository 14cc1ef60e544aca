#include "cli/folder_record.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/console.h"
#include "io/error.h"
#include "io/file.h"
#include "io/file_guard.h"
#include "io/hash.h"
#include "io/wording.h"

namespace onnxsat::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kRecordVersion = 2;

// Where a file system has no locks, an entry may be lost, and its model is then done again.
class FolderLock {
 public:
  explicit FolderLock(const std::string& folder)
      : descriptor_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    while (descriptor_ >= 0 && flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }

 private:
  int descriptor_;
};

std::string text_at(const Json& entry, const char* key) {
  return entry.contains(key) && entry[key].is_string() ? entry[key].get<std::string>() : "";
}

bool are_sound(const Json& figures) {
  const auto at = [&](const std::string& place) {
    const Json::json_pointer pointer(place);
    return figures.contains(pointer) ? figures[pointer] : Json();
  };
  for (const char* figure : {"nodes", "bytes", "cost"}) {
    for (const char* side : {"before", "after"}) {
      if (!at(fmt::format("/{}/{}", figure, side)).is_number()) return false;
    }
  }
  return at("/check/status").is_string();
}

// Version 1 had one stamp, of sizes and dates. It began with that of a program that is not this
// one, so its models are done again. It ended with that of the result, which still tells it.
RecordEntry entry_of(const Json& stored, bool is_version_1) {
  if (!stored.contains("figures") || !are_sound(stored["figures"])) return {};
  const std::string figures = stored["figures"].dump();
  if (is_version_1) {
    const std::string stamp = text_at(stored, "stamp");
    return {.result_stamp = stamp.substr(stamp.rfind(' ') + 1), .figures = figures};
  }
  return {text_at(stored, "source"), text_at(stored, "options_stamp"),
          text_at(stored, "source_stamp"), text_at(stored, "result_stamp"), figures};
}

std::map<std::string, RecordEntry> parse_record(const std::string& text, const std::string& path) {
  Json document = Json::parse(text, nullptr, false);
  if (!document.is_object() ||
      (document["version"] != 1 && document["version"] != kRecordVersion) ||
      !document["models"].is_object()) {
    throw Error(path, fmt::format("it is not a record of version 1 or {}; remove it to start again",
                                  kRecordVersion));
  }
  const bool is_version_1 = document["version"] == 1;
  std::map<std::string, RecordEntry> entries;
  for (const auto& [name, stored] : document["models"].items()) {
    RecordEntry entry = entry_of(stored, is_version_1);
    if (!entry.result_stamp.empty()) entries[name] = std::move(entry);
  }
  return entries;
}

}  // namespace

bool RecordEntry::made(const std::string& path) const {
  const std::string own = result_stamp.substr(0, result_stamp.find('+'));
  const std::string stamp = stamp_of(path);
  // One that came from version 1 has no hash.
  return stamp == own || stamp.starts_with(own + '#');
}

std::string FolderRecord::path_in(const std::string& folder) {
  return fs::path(folder) / "onnxsat-done.json";
}

bool FolderRecord::exists_in(const std::string& folder) {
  std::error_code ignored;
  return fs::exists(path_in(folder), ignored);
}

FolderRecord::FolderRecord(std::string folder) : folder_(std::move(folder)) {
  io::FileGuard::allow_replacing(path_in(folder_));
  io::check_writable(path_in(folder_));
  refresh();
}

void FolderRecord::refresh() {
  if (!exists_in(folder_)) return;
  std::string text = io::read_text(path_in(folder_));
  if (text.empty() || text != text_) entries_ = parse_record(text, path_in(folder_));
  text_ = std::move(text);
}

const RecordEntry* FolderRecord::find(const std::string& name) const {
  const auto found = entries_.find(io::printable(name));
  return found == entries_.end() ? nullptr : &found->second;
}

void FolderRecord::store(const std::string& name, const RecordEntry& entry) {
  const FolderLock lock(folder_);
  refresh();
  entries_[io::printable(name)] = entry;
  // The figures are JSON already, and a folder may have thousands.
  std::vector<std::string> lines;
  lines.reserve(entries_.size());
  for (const auto& [key, each] : entries_) {
    lines.push_back(fmt::format(
        R"({}: {{"source": {}, "options_stamp": {}, "source_stamp": {}, "result_stamp": {}, "figures": {}}})",
        Json(key).dump(), Json(each.source).dump(), Json(each.options_stamp).dump(),
        Json(each.source_stamp).dump(), Json(each.result_stamp).dump(), each.figures));
  }
  text_ = fmt::format("{{\"version\": {}, \"models\": {{\n{}\n}}}}\n", kRecordVersion,
                      fmt::join(lines, ",\n"));
  io::write_file(path_in(folder_), text_);
}

std::string content_stamp(const std::string& path) {
  // Looking at a result does not make it an input.
  const io::FileGuard no_input_of_the_run;
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored))
    return fmt::format("{:016x}", io::stable_hash(io::map_file(path).bytes));
  if (fs::is_other(path, ignored))
    return fmt::to_string(std::chrono::system_clock::now().time_since_epoch().count());
  if (!fs::is_directory(path, ignored)) return "";
  std::uint64_t sum = 0;
  for (const fs::path& file : fs::directory_iterator(path, ignored)) {
    if (fs::is_regular_file(file, ignored))
      sum += io::stable_hash(file.filename().native() + content_stamp(file));
  }
  return fmt::format("{:016x}", sum);
}

std::string stamp_of(const std::string& path, std::span<const std::string> data_files) {
  std::error_code problem;
  const auto size = fs::file_size(path, problem);
  if (problem) return content_stamp(path);
  const auto changed = fs::last_write_time(path, problem).time_since_epoch().count();
  std::string stamp = fmt::format("{}@{}#{}", size, changed, content_stamp(path));
  for (const std::string& file : data_files) stamp += "+" + stamp_of(file);
  return stamp;
}

}  // namespace onnxsat::cli
