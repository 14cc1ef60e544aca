#include "io/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "io/destination.h"
#include "io/error.h"
#include "io/file_guard.h"
#include "io/temporary_folder.h"

namespace onnxsat::io {

namespace {

struct Mappings {
  std::mutex turn;
  // By where they start.
  std::map<const char*, const char*> ends;
};

// Never destroyed, since a static tensor may outlive it.
Mappings& mappings() {
  static auto* const all = new Mappings();
  return *all;
}

// A file, or a folder of files, with only calls that a signal handler may make.
void remove_now(const char* path) {
  const int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) {
    unlink(path);
    return;
  }
  alignas(dirent64) std::array<char, 4096> entries{};
  // The C library wraps this call only from 2.30 on.
  for (ssize_t size = 0;
       (size = syscall(SYS_getdents64, folder, entries.data(), entries.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      unlinkat(folder, entry->d_name, 0);
      at += entry->d_reclen;
    }
  }
  close(folder);
  rmdir(path);
}

// The temporary files that exist now, and the signal handlers that remove them.
class Temporaries {
 public:
  static void add(const char* path) {
    const std::scoped_lock lock(mutex);
    if (count++ == 0) install_handlers();
    for (auto& slot : paths) {
      const char* vacant = nullptr;
      if (slot.compare_exchange_strong(vacant, path)) break;
    }
  }

  static void forget(const char* path) {
    const std::scoped_lock lock(mutex);
    for (auto& slot : paths) {
      if (slot == path) slot = nullptr;
    }
    if (--count == 0) restore_handlers();
  }

 private:
  static void install_handlers() {
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      sigaction(kSignals[i], nullptr, &previous[i]);
      // Whoever handles a signal may go on, and then needs the file.
      if (previous[i].sa_handler != SIG_DFL) continue;
      struct sigaction action{};
      // A file size limit then shows as a failed write, like a full disk.
      action.sa_handler = kSignals[i] == SIGXFSZ ? SIG_IGN : on_signal;
      sigaction(kSignals[i], &action, nullptr);
    }
  }

  static void restore_handlers() {
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      if (previous[i].sa_handler == SIG_DFL) sigaction(kSignals[i], &previous[i], nullptr);
    }
  }

  static void on_signal(int number) {
    for (const auto& slot : paths) {
      if (const char* path = slot) remove_now(path);
    }
    restore_handlers();
    raise(number);
  }

  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
  static inline std::array<struct sigaction, kSignals.size()> previous{};
  static inline std::array<std::atomic<const char*>, 64> paths{};
  static inline std::mutex mutex;
  static inline int count = 0;
};

// A signal waits for a write to end, so none may take long.
constexpr std::size_t kLongestWrite = std::size_t{1} << 23;

[[noreturn]] void fail_to_read(const std::string& path) {
  throw Error(path, fmt::format("cannot read it: {}", std::strerror(errno)));
}

[[noreturn]] void fail_to_write(const std::string& path) {
  throw Error(path, fmt::format("cannot write it: {}", std::strerror(errno)));
}

// Opening a pipe to try it would end its reader's input.
void check_stream(const std::string& path) {
  const std::optional<int> own = descriptor_at(path);
  if (!own) {
    if (access(path.c_str(), W_OK) != 0) fail_to_write(path);
  } else if (const int mode = fcntl(*own, F_GETFL); mode < 0 || (mode & O_ACCMODE) == O_RDONLY) {
    errno = EBADF;
    fail_to_write(path);
  }
}

// Opening one of our own descriptors by its name would lose its position.
int open_stream(const std::string& path) {
  const std::optional<int> own = descriptor_at(path);
  return own ? fcntl(*own, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
}

// Processes in two containers can share a folder and a process id.
std::string temporary_name() {
  static std::atomic<int> serial = 0;
  std::uint64_t noise = 0;
  if (getrandom(&noise, sizeof noise, 0) < 0) noise = getpid();
  return fmt::format(".onnxsat-{:x}-{}.part", noise, serial++);
}

}  // namespace

SharedBytes share(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

void release_if_mapped(std::string_view bytes) {
  const std::scoped_lock lock(mappings().turn);
  const auto after = mappings().ends.upper_bound(bytes.data());
  if (after == mappings().ends.begin()) return;
  const auto [start, end] = *std::prev(after);
  if (std::less()(end, std::to_address(bytes.end()))) return;
  const auto into_page = static_cast<std::size_t>((bytes.data() - start) % sysconf(_SC_PAGESIZE));
  madvise(const_cast<char*>(bytes.data()) - into_page, bytes.size() + into_page, MADV_DONTNEED);
}

SharedBytes map_file(const std::string& path) {
  FileGuard::before_reading(path);
  const auto close_file = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close_file)> file(std::fopen(path.c_str(), "rb"));
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0) fail_to_read(path);
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    const auto size = static_cast<std::size_t>(status.st_size);
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
    if (start != MAP_FAILED) {
      const std::string_view bytes(static_cast<const char*>(start), size);
      const std::scoped_lock lock(mappings().turn);
      mappings().ends.emplace(bytes.data(), std::to_address(bytes.end()));
      return {bytes, std::shared_ptr<void>(start, [size](void* mapped) {
                const std::scoped_lock unmapping(mappings().turn);
                mappings().ends.erase(static_cast<const char*>(mapped));
                munmap(mapped, size);
              })};
    }
  }
  if (S_ISCHR(status.st_mode) && isatty(fileno(file.get())) == 0) {
    throw Error(path, "cannot read it: it is a device");
  }
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  while (std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file.get()));
  }
  if (std::ferror(file.get()) != 0) fail_to_read(path);
  return share(std::move(bytes));
}

bool has_extension(std::string_view path, std::string_view extension) {
  return path.size() >= extension.size() &&
         std::ranges::equal(path.substr(path.size() - extension.size()), extension, {},
                            [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
}

std::string read_text(const std::string& path) {
  std::string text(map_file(path).bytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw Error(path, "the text is UTF-16; save it as UTF-8");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  FileGuard::before_writing(path_);
  if (is_stream(path_)) {
    descriptor_ = open_stream(path_);
    if (descriptor_ < 0) fail();
    return;
  }
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (!exists && (errno != ENOENT || path_.empty())) fail();
  if (exists && S_ISDIR(old.st_mode)) {
    errno = EISDIR;
    fail();
  }
  if (exists && access(path_.c_str(), W_OK) != 0) fail();
  temporary_ = std::filesystem::path(path_).replace_filename(temporary_name());
  Temporaries::add(temporary_.c_str());
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) {
    const int cause = errno;
    Temporaries::forget(temporary_.c_str());
    errno = cause;
    fail();
  }
  if (exists) fchmod(descriptor_, old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (temporary_.empty()) return;
  unlink(temporary_.c_str());
  Temporaries::forget(temporary_.c_str());
}

void AtomicFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), std::min(bytes.size(), kLongestWrite));
    if (written < 0 && errno == EAGAIN) {
      pollfd room{descriptor_, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (written < 0 && errno != EINTR) {
      fail();
    }
    if (written > 0) bytes.remove_prefix(written);
  }
}

void AtomicFile::commit() {
  // Some file systems report a full disk only on closing.
  if (close(std::exchange(descriptor_, -1)) != 0) fail();
  if (temporary_.empty()) return;
  FileGuard::before_renaming(temporary_, path_);
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail();
}

void AtomicFile::commit_as(std::string path) {
  path_ = std::move(path);
  commit();
}

void AtomicFile::fail() const { fail_to_write(path_); }

TemporaryFolder::TemporaryFolder() {
  std::error_code ignored;
  path_ = std::filesystem::temp_directory_path(ignored) / "onnxsat-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) {
    throw Error(path_, fmt::format("cannot make a temporary folder: {}", std::strerror(errno)));
  }
  Temporaries::add(path_.c_str());
}

TemporaryFolder::~TemporaryFolder() {
  remove_now(path_.c_str());
  Temporaries::forget(path_.c_str());
}

std::string TemporaryFolder::file(std::string_view name) const {
  return fmt::format("{}/{}", path_, name);
}

void check_writable(const std::string& path) {
  FileGuard::announce_output(path);
  if (is_stream(path)) {
    check_stream(path);
  } else {
    const AtomicFile probe(path);
  }
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.append(bytes);
  file.commit();
}

}  // namespace onnxsat::io
