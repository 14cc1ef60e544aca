#include "io/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>
#include <utility>

#include "io/error.h"
#include "io/wording.h"

namespace onnxsat::io {
namespace {

constexpr std::streamoff kLogTailBytes = 2000;
constexpr std::size_t kLongestLine = 1 << 16;

class Countdown {
 public:
  explicit Countdown(double seconds) : seconds_(seconds) {}
  [[nodiscard]] double left() const {
    return seconds_ -
           std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  double seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// It stays unreaped.
bool has_ended(pid_t process) {
  siginfo_t end{};
  return waitid(P_PID, process, &end, WEXITED | WNOHANG | WNOWAIT) != 0 || end.si_pid != 0;
}

// It leads a process group, so that what it starts ends with it.
void become_leader(const std::string& log_path, int input, int output) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGPIPE, SIG_DFL);
  dup2(open(log_path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDERR_FILENO);
  dup2(input >= 0 ? input : open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(output >= 0 ? output : STDERR_FILENO, STDOUT_FILENO);
}

}  // namespace

std::vector<std::string> split_command(std::string_view command, const std::string& place) {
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
  if (quote != 0) throw Error(place, fmt::format("a {} is not closed", quote));
  return words;
}

// A process that ends the command's group if this one dies, by whichever signal: it waits for the
// end of a pipe, on which the command has written its number.
class Process::Watchdog {
 public:
  explicit Watchdog(const std::string& place) {
    std::array<int, 2> ends{-1, -1};
    process_ = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
    if (process_ == 0) watch(ends);
    const int cause = errno;
    close(ends[0]);
    line_ = ends[1];
    if (process_ < 0) {
      close(line_);
      throw Error(place, fmt::format("cannot start a process: {}", std::strerror(cause)));
    }
    // A signal to our whole group must not reach it.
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

Process::Process(std::vector<std::string> words, std::string log_path, Streams streams,
                 const std::string& place)
    : watchdog_(std::make_unique<Watchdog>(place)), log_path_(std::move(log_path)) {
  if (words.empty()) throw Error(place, "the command is empty");
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::array<int, 2> report{-1, -1};
  std::array<int, 2> input{-1, -1};
  std::array<int, 2> output{-1, -1};
  const bool is_ready = pipe2(report.data(), O_CLOEXEC) == 0 &&
                        (streams == Streams::log_only || (pipe2(input.data(), O_CLOEXEC) == 0 &&
                                                          pipe2(output.data(), O_CLOEXEC) == 0));
  id_ = is_ready ? fork() : -1;
  if (id_ == 0) {
    become_leader(log_path_, input[0], output[1]);
    if (watchdog_->watch_this_process()) execvp(arguments[0], arguments.data());
    const int cause = errno;
    _exit(write(report[1], &cause, sizeof cause) < 0 ? 126 : 127);
  }
  int cause = errno;
  for (const int childs_end : {report[1], input[0], output[1]}) close(childs_end);
  input_ = input[1];
  output_ = output[0];
  // The pipe closes unwritten once the program runs.
  const bool has_started = id_ > 0 && ::read(report[0], &cause, sizeof cause) <= 0;
  close(report[0]);
  if (has_started) {
    // A command that does not read must not block us.
    fcntl(input_, F_SETFL, O_NONBLOCK);
    return;
  }
  finish(0);
  if (cause == ENOENT && words[0].contains('/') && access(words[0].c_str(), F_OK) == 0) {
    throw Error(place,
                fmt::format("cannot start '{}': its first line names no program; does it end "
                            "in a carriage return?",
                            printable(words[0])));
  }
  if (cause == EACCES) {
    throw Error(place, fmt::format("cannot start '{}': it is not executable; put its interpreter "
                                   "before it",
                                   printable(words[0])));
  }
  throw Error(place,
              fmt::format("cannot start '{}': {}", printable(words[0]), std::strerror(cause)));
}

Process::~Process() { finish(0); }

void Process::say(std::string_view line) const {
  const std::string text = std::string(line) + '\n';
  const auto usual = std::signal(SIGPIPE, SIG_IGN);
  [[maybe_unused]] const ssize_t written = write(input_, text.data(), text.size());
  std::signal(SIGPIPE, usual);
}

Process::Heard Process::hear(double seconds) {
  const Countdown countdown(seconds);
  while (!unread_.contains('\n') && unread_.size() < kLongestLine) {
    pollfd output{output_, POLLIN, 0};
    if (poll(&output, 1, static_cast<int>(1e3 * std::clamp(countdown.left(), 0.0, 1.0))) <= 0) {
      // What it started may keep its output open.
      if (has_ended(id_) && poll(&output, 1, 0) <= 0) return {.has_hung_up = true};
      if (countdown.left() <= 0) return {};
      continue;
    }
    std::array<char, 4096> buffer{};
    const ssize_t count = ::read(output_, buffer.data(), buffer.size());
    if (count <= 0 && unread_.empty()) return {.has_hung_up = true};
    if (count <= 0) break;
    unread_.append(buffer.data(), count);
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return {std::move(line)};
}

std::string Process::finish(double seconds) {
  close(std::exchange(input_, -1));
  siginfo_t end{};
  if (const pid_t id = std::exchange(id_, -1); id > 0) {
    const Countdown countdown(seconds);
    while (!has_ended(id) && countdown.left() > 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    waitid(P_PID, id, &end, WEXITED | WNOHANG | WNOWAIT);
    // It is not yet reaped, so the group's number is still its own.
    kill(-id, SIGKILL);
    kill(id, SIGKILL);
    watchdog_.reset();
    waitpid(id, nullptr, 0);
  }
  close(std::exchange(output_, -1));
  if (end.si_pid == 0) return fmt::format("it did not end within {:.3g} s", seconds);
  if (end.si_code != CLD_EXITED)
    return fmt::format("it was ended by a signal: {}", strsignal(end.si_status));
  return end.si_status == 0 ? "" : fmt::format("it exited with status {}", end.si_status);
}

std::string Process::log_tail() const {
  std::ifstream log(log_path_, std::ios::binary | std::ios::ate);
  log.seekg(std::max<std::streamoff>(log.tellg() - kLogTailBytes, 0));
  return {std::istreambuf_iterator<char>(log), {}};
}

}  // namespace onnxsat::io
