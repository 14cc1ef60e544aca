#include "io/destination.h"

#include <charconv>
#include <filesystem>

namespace onnxsat::io {
namespace {

namespace fs = std::filesystem;

// The entry of a /proc/PID/fd folder that the path's links lead to, or an empty path.
fs::path descriptor_entry(const std::string& path) {
  constexpr int kMostLinks = 40;
  fs::path entry = entry_path(path);
  for (int links = 0; links < kMostLinks; ++links) {
    if (entry.native().starts_with("/proc/") && entry.parent_path().filename() == "fd")
      return entry;
    std::error_code no_link;
    const fs::path target = fs::read_symlink(entry, no_link);
    if (no_link) break;
    entry = entry_path(entry.parent_path() / target);
  }
  return {};
}

}  // namespace

std::string entry_path(const std::string& path) {
  std::error_code ignored;
  const fs::path absolute = fs::absolute(path, ignored);
  return fs::weakly_canonical(absolute.parent_path(), ignored) / absolute.filename();
}

std::optional<int> descriptor_at(const std::string& path) {
  const fs::path entry = descriptor_entry(path);
  std::error_code ignored;
  if (!entry.native().starts_with((fs::canonical("/proc/self", ignored) / "").native()))
    return std::nullopt;
  const std::string name = entry.filename();
  int number = 0;
  const auto [end, problem] = std::from_chars(name.data(), name.data() + name.size(), number);
  return problem == std::errc() && *end == '\0' ? std::optional(number) : std::nullopt;
}

bool is_stream(const std::string& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || !descriptor_entry(path).empty();
}

}  // namespace onnxsat::io
