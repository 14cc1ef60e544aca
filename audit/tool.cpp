#include "audit/tool.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <thread>
#include <utility>

#include "frontend/model_file.h"
#include "io/error.h"
#include "io/file.h"
#include "io/file_guard.h"
#include "io/temporary_folder.h"
#include "io/wording.h"

namespace onnxsat::audit {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kFirstSeconds = 60;
constexpr double kLeastSeconds = 10;
constexpr double kSlowdown = 20;
constexpr double kSecondsPerNode = 0.1;
constexpr std::size_t kLogBytes = 2000;

std::vector<std::string> words_of(std::string_view command) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t i = 0; i < command.size(); ++i) {
    const char c = command[i];
    if (quote == 0 && (c == ' ' || c == '\t' || c == '\n')) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    const char next = i + 1 < command.size() ? command[i + 1] : '\0';
    if (c == '\\' && next != 0 && (quote == 0 || (quote == '"' && (next == '"' || next == '\\')))) {
      words.back() += command[++i];
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) throw Error("--run", fmt::format("a {} is not closed", quote));
  return words;
}

std::string with_paths(std::string_view word, const std::string& in, const std::string& out) {
  std::string text;
  while (!word.empty()) {
    const std::size_t length = word.starts_with("{in}") ? 4 : (word.starts_with("{out}") ? 5 : 1);
    text += length == 1 ? word.substr(0, 1) : std::string_view(length == 4 ? in : out);
    word.remove_prefix(length);
  }
  return text;
}

// A process that ends the command's group if this one dies, by whichever signal: it waits for the
// end of a pipe, on which the command has written its number.
class Watchdog {
 public:
  Watchdog() {
    std::array<int, 2> ends{-1, -1};
    process_ = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
    if (process_ == 0) watch(ends);
    const int cause = errno;
    close(ends[0]);
    line_ = ends[1];
    if (process_ < 0) {
      close(line_);
      throw Error("--run", fmt::format("cannot start a process: {}", std::strerror(cause)));
    }
    // A signal to the audit's whole group must not reach it.
    setpgid(process_, process_);
  }
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() {
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
    close(line_);
  }

  [[nodiscard]] bool watch_this_process() const {
    const pid_t own = getpid();
    return write(line_, &own, sizeof own) == sizeof own;
  }

 private:
  [[noreturn]] static void watch(const std::array<int, 2>& ends) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    close(ends[1]);
    pid_t group = 0;
    char more = 0;
    if (::read(ends[0], &group, sizeof group) == sizeof group && ::read(ends[0], &more, 1) == 0)
      kill(-group, SIGKILL);
    _exit(0);
  }

  pid_t process_;
  int line_;
};

// It leads a process group, so that what it starts ends with it.
[[noreturn]] void become(const std::vector<char*>& arguments, const std::string& log, int report,
                         const Watchdog& watchdog) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGPIPE, SIG_DFL);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(open(log.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDOUT_FILENO);
  dup2(STDOUT_FILENO, STDERR_FILENO);
  if (watchdog.watch_this_process()) execvp(arguments[0], arguments.data());
  const int cause = errno;
  _exit(write(report, &cause, sizeof cause) < 0 ? 126 : 127);
}

pid_t start(std::vector<std::string> words, const std::string& log, const Watchdog& watchdog) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::array<int, 2> report{};
  const pid_t process = pipe2(report.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (process == 0) become(arguments, log, report[1], watchdog);
  int cause = errno;
  if (process > 0) {
    close(report[1]);
    // The pipe closes unwritten once the program runs.
    const bool has_started = ::read(report[0], &cause, sizeof cause) <= 0;
    close(report[0]);
    if (has_started) return process;
    waitpid(process, nullptr, 0);
  }
  throw Error("--run",
              fmt::format("cannot start '{}': {}", io::printable(words[0]), std::strerror(cause)));
}

// Empty if it ends well.
std::string wait_for(pid_t process, double seconds) {
  const auto began = Clock::now();
  siginfo_t end{};
  while (waitid(P_PID, process, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid == 0 &&
         std::chrono::duration<double>(Clock::now() - began).count() < seconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  // It is not yet reaped, so the group's number is still its own.
  kill(-process, SIGKILL);
  waitpid(process, nullptr, 0);
  if (end.si_pid == 0) return fmt::format("it did not end within {:.3g} s", seconds);
  if (end.si_code != CLD_EXITED)
    return fmt::format("it was ended by a signal: {}", strsignal(end.si_status));
  return end.si_status == 0 ? "" : fmt::format("it exited with status {}", end.si_status);
}

}  // namespace

Tool::Tool(std::string_view command, std::optional<double> seconds)
    : words_(words_of(command)), seconds_(seconds) {
  for (const char* mark : {"{in}", "{out}"}) {
    if (std::ranges::none_of(words_, [&](const std::string& word) { return word.contains(mark); }))
      throw Error("--run",
                  fmt::format("the command has no {}; write it as 'COMMAND {{in}} {{out}}'", mark));
  }
}

ToolRun Tool::run(const tensor::Model& model) {
  // These files are no inputs or outputs of the audit.
  const io::FileGuard apart;
  const io::TemporaryFolder folder;
  const std::string in = folder.file("in.onnx");
  const std::string out = folder.file("out.onnx");
  io::write_file(in, frontend::serialize(model));
  std::vector<std::string> words;
  for (const std::string& word : words_) words.push_back(with_paths(word, in, out));
  ++runs_;
  const double limit =
      seconds_.value_or(usual_seconds_.value_or(kFirstSeconds) +
                        (kSecondsPerNode * static_cast<double>(model.graph.nodes.size())));
  const Watchdog watchdog;
  const auto began = Clock::now();
  ToolRun run{.crash = wait_for(start(std::move(words), folder.file("log"), watchdog), limit)};
  const double seconds = std::chrono::duration<double>(Clock::now() - began).count();
  if (!usual_seconds_) usual_seconds_ = std::max(kLeastSeconds, kSlowdown * seconds);
  std::error_code ignored;
  if (std::filesystem::is_regular_file(folder.file("log"), ignored)) {
    const io::SharedBytes log = io::map_file(folder.file("log"));
    run.log = log.bytes.substr(log.bytes.size() - std::min(log.bytes.size(), kLogBytes));
  }
  if (run.crash.empty() && !std::filesystem::is_regular_file(out, ignored))
    run.crash = "it wrote no model";
  if (!run.crash.empty()) return run;
  try {
    run.bytes = io::map_file(out).bytes;
    run.result = frontend::read_model(out);
  } catch (const Error& error) {
    run.unreadable = error.cause();
  }
  return run;
}

}  // namespace onnxsat::audit
