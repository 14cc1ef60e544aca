#include "cli/folder_record.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/error.h"
#include "io/file.h"
#include "io/file_guard.h"
#include "io/wording.h"

namespace onnxsat::cli {
namespace {

constexpr int kRecordVersion = 1;
constexpr const char* kRecordName = "onnxsat-done.json";

bool is_sound(const nlohmann::json& entry) {
  using Pointer = nlohmann::json::json_pointer;
  const auto at = [&](const std::string& place) {
    return entry.contains(Pointer(place)) ? entry[Pointer(place)] : nlohmann::json();
  };
  for (const char* figure : {"nodes", "bytes", "cost"}) {
    for (const char* side : {"before", "after"}) {
      if (!at(fmt::format("/figures/{}/{}", figure, side)).is_number()) return false;
    }
  }
  return at("/stamp").is_string() && at("/data").is_object() &&
         at("/figures/check/status").is_string();
}

bool are_current(const nlohmann::json& stamps) {
  return std::ranges::all_of(stamps.get_ref<const nlohmann::json::object_t&>(),
                             [](const auto& file) { return file.second == stamp_of(file.first); });
}

}  // namespace

bool FolderRecord::exists_in(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::exists(folder / kRecordName, ignored);
}

FolderRecord::FolderRecord(const std::filesystem::path& folder) : path_(folder / kRecordName) {
  io::FileGuard::allow_replacing(path_);
  io::check_writable(path_);
  if (!std::filesystem::exists(path_)) return;
  auto document = nlohmann::json::parse(io::read_text(path_), nullptr, false);
  if (!document.is_object() || document["version"] != kRecordVersion ||
      !document["models"].is_object()) {
    throw Error(path_, fmt::format("it is not a record of version {}; remove it to start again",
                                   kRecordVersion));
  }
  models_ = std::move(document["models"]);
}

std::optional<Json> FolderRecord::find(const std::string& model, const std::string& stamp) const {
  const auto found = models_.find(io::printable(model));
  if (found == models_.end() || !is_sound(*found) || found->at("stamp") != io::printable(stamp) ||
      !are_current(found->at("data")))
    return std::nullopt;
  return Json(found->at("figures"));
}

void FolderRecord::store(const std::string& model, const std::string& stamp,
                         const Json& data_stamps, const Json& figures) {
  models_[io::printable(model)] = {
      {"stamp", io::printable(stamp)}, {"data", data_stamps}, {"figures", figures}};
  const nlohmann::json document = {{"version", kRecordVersion}, {"models", models_}};
  io::write_file(path_, document.dump() + "\n");
}

std::string stamp_of(const std::filesystem::path& file) {
  std::error_code problem;
  const auto size = std::filesystem::file_size(file, problem);
  if (problem) return "";
  const auto changed = std::filesystem::last_write_time(file, problem);
  return fmt::format("{}@{}", size, changed.time_since_epoch().count());
}

Json stamps_of(const std::vector<std::string>& files) {
  Json stamps = Json::object();
  for (const std::string& file : files)
    stamps[std::filesystem::absolute(file).string()] = stamp_of(file);
  return stamps;
}

}  // namespace onnxsat::cli
