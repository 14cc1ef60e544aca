#include "runtime/isolation.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <memory>
#include <new>

namespace onnxsat::runtime {
namespace {

using Work = std::function<std::string(std::atomic<int>&)>;

// What parent and child both see.
struct Shared {
  std::atomic<int> progress = 0;
  std::atomic<bool> answered = false;
};

[[noreturn]] void be_child(const Work& work, Shared& shared, int pipe) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The parent's handlers are for the parent's files and terminal.
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGFPE, SIGSEGV, SIGBUS, SIGABRT}) {
    if (std::signal(number, SIG_DFL) == SIG_IGN) std::signal(number, SIG_IGN);
  }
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

std::string read_all(int pipe) {
  std::string text;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 1; count > 0 || (count < 0 && errno == EINTR);) {
    count = read(pipe, buffer.data(), buffer.size());
    if (count > 0) text.append(buffer.data(), count);
  }
  return text;
}

IsolatedResult run_here(const Work& work) {
  std::atomic<int> progress = 0;
  std::string answer = work(progress);
  return {std::move(answer), "", progress};
}

}  // namespace

IsolatedResult run_isolated(const Work& work) {
  void* page =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return run_here(work);
  const std::shared_ptr<Shared> shared(new (page) Shared,
                                       [](Shared* at) { munmap(at, sizeof(Shared)); });
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return run_here(work);
  const pid_t child = fork();
  if (child == 0) be_child(work, *shared, ends[1]);
  close(ends[1]);
  std::string text = read_all(ends[0]);
  close(ends[0]);
  if (child < 0) return run_here(work);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFSIGNALED(status)) return {"", strsignal(WTERMSIG(status)), shared->progress};
  if (!shared->answered) return {"", text.empty() ? "it ended early" : text, shared->progress};
  return {std::move(text), "", shared->progress};
}

}  // namespace onnxsat::runtime
