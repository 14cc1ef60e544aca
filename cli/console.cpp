#include "cli/console.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <utility>

#include "io/error.h"
#include "io/file.h"

namespace onnxsat::cli {
namespace {

constexpr int kJsonVersion = 1;

bool is_terminal(int descriptor) {
  const char* terminal = std::getenv("TERM");
  return isatty(descriptor) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

std::string coloured(int descriptor, std::string_view text, Tone tone) {
  constexpr std::array kCodes = {32, 31, 33, 1};
  const char* no_colour = std::getenv("NO_COLOR");
  if (!is_terminal(descriptor) || (no_colour != nullptr && *no_colour != '\0'))
    return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes[static_cast<int>(tone)], text);
}

std::size_t width_of(std::string_view text) {
  std::size_t width = 0;
  bool in_escape = false;
  for (const char byte : text) {
    if (!in_escape && byte != '\x1b' && (byte & 0xC0) != 0x80) ++width;
    in_escape = byte == '\x1b' || (in_escape && byte != 'm');
  }
  return width;
}

}  // namespace

void Console::clear_progress() {
  if (std::exchange(shows_progress_, false)) fmt::print(stderr, "\r\x1b[K");
}

void Console::print(std::string_view lines) {
  clear_progress();
  if (json_path == "-" || lines.empty()) return;
  fmt::print(stdout_reserved_ ? stderr : stdout, "{}{}", lines, lines.ends_with('\n') ? "" : "\n");
  std::fflush(stdout);
}

void Console::summarize(std::string_view lines) {
  if (!quiet) print(lines);
}

void Console::note(std::string_view line) {
  clear_progress();
  if (!quiet)
    fmt::print(stderr, "{} {}{}\n", coloured(STDERR_FILENO, "note:", Tone::warning), subject, line);
}

void Console::warn(std::string_view line) {
  clear_progress();
  fmt::print(stderr, "{} {}{}\n", coloured(STDERR_FILENO, "warning:", Tone::warning), subject,
             line);
}

void Console::error(std::string_view message) {
  clear_progress();
  fmt::print(stderr, "{} {}\n", coloured(STDERR_FILENO, "error:", Tone::bad), message);
}

void Console::progress(std::string_view line) {
  if (quiet || !subject.empty() || !is_terminal(STDERR_FILENO)) return;
  fmt::print(stderr, "\r\x1b[K{}...", line);
  shows_progress_ = true;
}

void Console::write_json(const Json& result) {
  if (json_path.empty()) return;
  Json document = {{"version", kJsonVersion}};
  document.update(result);
  write_json_text(document.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

void Console::write_json_text(const std::string& document) {
  clear_progress();
  if (json_path == "-") {
    fmt::print("{}", document);
  } else if (!json_path.empty()) {
    io::write_file(json_path, document);
  }
}

void Console::reserve_stdout_for(const std::string& path) {
  struct stat named{};
  struct stat standard{};
  if (stat(path.c_str(), &named) != 0 || fstat(STDOUT_FILENO, &standard) != 0 ||
      named.st_dev != standard.st_dev || named.st_ino != standard.st_ino || S_ISCHR(named.st_mode))
    return;
  if (json_path == "-" || std::exchange(stdout_reserved_, true))
    throw Error(path, "it is standard output, where another result goes");
}

std::string Console::styled(std::string_view text, Tone tone) {
  return coloured(STDOUT_FILENO, text, tone);
}

std::string table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      line += (alignment[i] == 'r' ? padding + row[i] : row[i] + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string microseconds(double time) {
  if (time < 1e3) return fmt::format("{:.1f} us", time);
  return time < 1e6 ? fmt::format("{:.2f} ms", time / 1e3) : fmt::format("{:.2f} s", time / 1e6);
}

}  // namespace onnxsat::cli
