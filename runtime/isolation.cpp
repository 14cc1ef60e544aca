#include "runtime/isolation.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <memory>
#include <new>
#include <vector>

namespace onnxsat::runtime {
namespace {

using Work = std::function<std::string(const Supervisor&)>;
using Listener = std::function<void(std::string_view)>;

// What parent and child both see.
struct Shared {
  std::atomic<int> progress = 0;
  std::atomic<bool> answered = false;
};

// The pipe carries frames: a length, and so many bytes. The answer has this bit set in its length.
constexpr std::uint64_t kAnswerBit = 1ULL << 63;

void send_frame(int pipe, std::string_view text, std::uint64_t mark) {
  const std::uint64_t length = text.size() | mark;
  const std::string_view head(reinterpret_cast<const char*>(&length), sizeof length);
  for (std::string_view rest : {head, text}) {
    while (!rest.empty()) {
      const ssize_t written = write(pipe, rest.data(), rest.size());
      if (written < 0 && errno != EINTR) _exit(1);
      if (written > 0) rest.remove_prefix(written);
    }
  }
}

// The timer's signal ends the process. 0 seconds stop the timer.
void end_after(double seconds, decltype(ITIMER_REAL) timer, int signal) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::signal(signal, SIG_DFL);
  const auto microseconds = static_cast<std::int64_t>(1e6 * std::min(seconds, 1e8));
  const itimerval once{.it_value = {microseconds / 1'000'000, microseconds % 1'000'000}};
  setitimer(timer, &once, nullptr);
}

[[noreturn]] void be_child(const Work& work, Shared& shared, int pipe, pid_t parent,
                           std::optional<double> deadline) {
  // The parent's handlers are for the parent's files and terminal.
  for (const int number : {SIGINT, SIGHUP, SIGFPE, SIGSEGV, SIGBUS, SIGABRT}) {
    if (std::signal(number, SIG_DFL) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  // SIGTERM lets it remove a half-written file.
  std::signal(SIGTERM, SIG_DFL);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != parent) _exit(1);
  if (deadline) end_after(std::max(*deadline, 1e-5), ITIMER_REAL, SIGALRM);
  std::string text;
  try {
    text = work({shared.progress, [&](std::string_view message) { send_frame(pipe, message, 0); },
                 [](double seconds) { end_after(seconds, ITIMER_PROF, SIGPROF); }});
    shared.answered = true;
  } catch (const std::exception& failure) {
    text = failure.what();
  }
  send_frame(pipe, text, kAnswerBit);
  _exit(0);
}

// A process at work. It is ended if nobody waits for its result.
class Child {
 public:
  explicit Child(const Work& work, std::optional<double> deadline = std::nullopt) {
    void* page =
        mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return;
    shared_ = new (page) Shared;
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
    const pid_t parent = getpid();
    process_ = fork();
    if (process_ == 0) be_child(work, *shared_, ends[1], parent, deadline);
    close(ends[1]);
    pipe_ = ends[0];
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (is_running()) {
      kill(process_, SIGTERM);
      wait();
    }
    if (pipe_ >= 0) close(pipe_);
    if (shared_ != nullptr) munmap(shared_, sizeof(Shared));
  }

  [[nodiscard]] bool is_running() const { return process_ > 0; }
  // Becomes readable when the work is over.
  [[nodiscard]] int pipe() const { return pipe_; }

  IsolatedResult result(const Listener& listener = {}) {
    std::string text;
    for (std::uint64_t length = 0; receive(reinterpret_cast<char*>(&length), sizeof length);) {
      text.resize(length & ~kAnswerBit);
      if (!receive(text.data(), text.size()) || (length & kAnswerBit) != 0) break;
      if (listener) listener(text);
      text.clear();
    }
    const int status = wait();
    if (WIFSIGNALED(status)) {
      const int signal = WTERMSIG(status);
      if (signal != SIGPROF && signal != SIGALRM) return {"", strsignal(signal), shared_->progress};
      return {"", "a run did not end", shared_->progress,
              signal == SIGPROF ? Overrun::allowance : Overrun::deadline};
    }
    if (!shared_->answered) return {"", text.empty() ? "it ended early" : text, shared_->progress};
    return {std::move(text), "", shared_->progress};
  }

 private:
  bool receive(char* bytes, std::size_t length) const {
    for (std::size_t done = 0; done < length;) {
      const ssize_t count = read(pipe_, bytes + done, length - done);
      if (count == 0 || (count < 0 && errno != EINTR)) return false;
      if (count > 0) done += count;
    }
    return true;
  }

  int wait() {
    int status = 0;
    while (waitpid(process_, &status, 0) < 0 && errno == EINTR) {
    }
    process_ = -1;
    return status;
  }

  Shared* shared_ = nullptr;
  pid_t process_ = -1;
  int pipe_ = -1;
};

IsolatedResult run_here(const Work& work, const Listener& listener = {}) {
  std::atomic<int> progress = 0;
  try {
    std::string answer = work({progress, listener, [](double) {}});
    return {std::move(answer), "", progress};
  } catch (const std::exception& failure) {
    return {"", failure.what(), progress};
  }
}

std::size_t first_to_end(const std::map<std::size_t, Child>& running) {
  std::vector<pollfd> pipes;
  pipes.reserve(running.size());
  for (const auto& [job, child] : running) pipes.push_back({child.pipe(), POLLIN, 0});
  while (poll(pipes.data(), pipes.size(), -1) < 0 && errno == EINTR) {
  }
  const auto ready = std::ranges::max_element(pipes, {}, &pollfd::revents);
  return std::next(running.begin(), ready - pipes.begin())->first;
}

}  // namespace

IsolatedResult run_isolated(const std::function<std::string(std::atomic<int>&)>& work) {
  return run_supervised([&](const Supervisor& supervisor) { return work(supervisor.progress); },
                        {});
}

IsolatedResult run_supervised(const Work& work, const Listener& listener,
                              std::optional<double> seconds) {
  Child child(work, seconds);
  return child.is_running() ? child.result(listener) : run_here(work, listener);
}

void run_each_isolated(std::size_t count, std::size_t at_once,
                       const std::function<std::string(std::size_t)>& work,
                       const std::function<void(std::size_t, const IsolatedResult&)>& done) {
  std::map<std::size_t, Child> running;
  for (std::size_t next = 0; next < count || !running.empty();) {
    if (next < count && running.size() < at_once) {
      const std::size_t job = next++;
      const Work one = [&](const Supervisor&) { return work(job); };
      if (running.try_emplace(job, one).first->second.is_running()) continue;
      running.erase(job);
      done(job, run_here(one));
    } else {
      const std::size_t job = first_to_end(running);
      done(job, running.extract(job).mapped().result());
    }
  }
}

}  // namespace onnxsat::runtime
