#include "runtime/isolation.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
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

using Work = std::function<std::string(std::atomic<int>&)>;

// What parent and child both see.
struct Shared {
  std::atomic<int> progress = 0;
  std::atomic<bool> answered = false;
};

[[noreturn]] void be_child(const Work& work, Shared& shared, int pipe, pid_t parent) {
  // The parent's handlers are for the parent's files and terminal.
  for (const int number : {SIGINT, SIGHUP, SIGFPE, SIGSEGV, SIGBUS, SIGABRT}) {
    if (std::signal(number, SIG_DFL) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  // SIGTERM lets it remove a half-written file.
  std::signal(SIGTERM, SIG_DFL);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != parent) _exit(1);
  std::string text;
  try {
    text = work(shared.progress);
    shared.answered = true;
  } catch (const std::exception& failure) {
    text = failure.what();
  }
  for (std::string_view rest = text; !rest.empty();) {
    const ssize_t written = write(pipe, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) _exit(1);
    if (written > 0) rest.remove_prefix(written);
  }
  _exit(0);
}

// A process at work. It is ended if nobody waits for its result.
class Child {
 public:
  explicit Child(const Work& work) {
    void* page =
        mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return;
    shared_ = new (page) Shared;
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
    const pid_t parent = getpid();
    process_ = fork();
    if (process_ == 0) be_child(work, *shared_, ends[1], parent);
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

  IsolatedResult result() {
    std::string text;
    std::array<char, 4096> buffer{};
    for (ssize_t count = 1; count > 0 || (count < 0 && errno == EINTR);) {
      count = read(pipe_, buffer.data(), buffer.size());
      if (count > 0) text.append(buffer.data(), count);
    }
    const int status = wait();
    if (WIFSIGNALED(status)) return {"", strsignal(WTERMSIG(status)), shared_->progress};
    if (!shared_->answered) return {"", text.empty() ? "it ended early" : text, shared_->progress};
    return {std::move(text), "", shared_->progress};
  }

 private:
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

IsolatedResult run_here(const Work& work) {
  std::atomic<int> progress = 0;
  try {
    std::string answer = work(progress);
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

IsolatedResult run_isolated(const Work& work) {
  Child child(work);
  return child.is_running() ? child.result() : run_here(work);
}

void run_each_isolated(std::size_t count, std::size_t at_once,
                       const std::function<std::string(std::size_t)>& work,
                       const std::function<void(std::size_t, const IsolatedResult&)>& done) {
  std::map<std::size_t, Child> running;
  for (std::size_t next = 0; next < count || !running.empty();) {
    if (next < count && running.size() < at_once) {
      const std::size_t job = next++;
      const Work one = [&](std::atomic<int>&) { return work(job); };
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
