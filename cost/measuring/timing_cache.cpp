#include "cost/measuring/timing_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

#include "io/error.h"

namespace onnxsat::cost {
namespace {

using SortedJson = nlohmann::json;

constexpr int kVersion = 1;

std::string file_name(std::string setting) {
  for (char& letter : setting) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && letter != '.') letter = '-';
  }
  return fmt::format("kernels-{}.jsonl", setting);
}

}  // namespace

TimingCache::TimingCache(const std::string& folder, const std::string& setting)
    : path_((std::filesystem::path(folder) / file_name(setting)).string()) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor_ < 0) {
    throw Error(path_, fmt::format("cannot keep measured times here: {}; set ONNXSAT_CACHE to "
                                   "another folder",
                                   std::generic_category().message(errno)));
  }
  std::ifstream file(path_);
  for (std::string line; std::getline(file, line);) {
    SortedJson entry = SortedJson::parse(line, nullptr, false);
    if (!entry.is_object() || entry["version"] != kVersion) continue;
    const SortedJson time = entry["microseconds"];
    // The first time stands, so that later runs repeat.
    if (entry["kernel"].is_string() && time.is_number() && time >= 0) {
      times_.emplace(entry["kernel"].get<std::string>(), time.get<double>());
    }
  }
}

TimingCache::~TimingCache() { close(descriptor_); }

std::optional<double> TimingCache::find(const std::string& kernel) const {
  const auto found = times_.find(kernel);
  return found != times_.end() ? std::optional(found->second) : std::nullopt;
}

void TimingCache::store(const std::string& kernel, double microseconds) {
  times_.emplace(kernel, microseconds);
  const SortedJson entry = {
      {"version", kVersion}, {"kernel", kernel}, {"microseconds", microseconds}};
  // The line break comes first, to end whatever a killed process left.
  const std::string line = "\n" + entry.dump(-1, ' ', false, SortedJson::error_handler_t::replace);
  // A full disk only means measuring again next time.
  [[maybe_unused]] const ssize_t written = write(descriptor_, line.data(), line.size());
}

std::string default_cache_folder() {
  for (const auto& [variable, rest] : {std::pair{"ONNXSAT_CACHE", ""},
                                       {"XDG_CACHE_HOME", "/onnxsat"},
                                       {"HOME", "/.cache/onnxsat"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return std::string(folder) + rest;
  }
  throw Error("", "measured costs need a folder for their cache; set ONNXSAT_CACHE");
}

}  // namespace onnxsat::cost
