#include "cli/console.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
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

// If this fails there is nobody left to tell.
void put_on_stderr(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void put_on_stdout(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  flush_standard_output();
}

// What a terminal or /dev/null gets is not read back, so those may be shared.
bool is_open_as(const std::string& path, int descriptor) {
  struct stat named{};
  struct stat opened{};
  return stat(path.c_str(), &named) == 0 && fstat(descriptor, &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino && !S_ISCHR(named.st_mode);
}

}  // namespace

void secure_standard_streams() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // The lowest free number is taken.
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  // Unlike SIG_IGN, a handler is not passed on to other programs.
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, [](int) {});
}

void flush_standard_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw Error("standard output", fmt::format("cannot write it: {}", std::strerror(errno)));
}

void Console::clear_progress() {
  if (std::exchange(shows_progress_, false)) put_on_stderr("\r\x1b[K");
}

void Console::print(std::string_view lines) {
  clear_progress();
  if (json_path == "-" || lines.empty()) return;
  const std::string text = fmt::format("{}{}", lines, lines.ends_with('\n') ? "" : "\n");
  if (stdout_path_.empty()) {
    put_on_stdout(text);
  } else if (!stderr_reserved_) {
    put_on_stderr(text);
  }
}

void Console::summarize(std::string_view lines) {
  if (!quiet) print(lines);
}

void Console::remark(std::string_view kind, std::string_view line) {
  clear_progress();
  if (stderr_reserved_) return;
  put_on_stderr(
      fmt::format("{} {}{}\n", coloured(STDERR_FILENO, kind, Tone::warning), subject, line));
}

void Console::note(std::string_view line) {
  if (!quiet) remark("note:", line);
}

void Console::warn(std::string_view line) { remark("warning:", line); }

void Console::error(std::string_view message) {
  clear_progress();
  put_on_stderr(fmt::format("{} {}\n", coloured(STDERR_FILENO, "error:", Tone::bad), message));
}

void Console::progress(std::string_view line) {
  if (quiet || !subject.empty() || !is_terminal(STDERR_FILENO)) return;
  put_on_stderr(fmt::format("\r\x1b[K{}...", line));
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
    put_on_stdout(document);
  } else if (!json_path.empty()) {
    io::write_file(json_path, document);
  }
}

void Console::reserve_stdout_for(const std::string& path) {
  stderr_reserved_ |= is_open_as(path, STDERR_FILENO);
  if (path == stdout_path_ || !is_open_as(path, STDOUT_FILENO)) return;
  if (json_path == "-" || !stdout_path_.empty())
    throw Error(path, "it is standard output, where another result goes");
  stdout_path_ = path;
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
