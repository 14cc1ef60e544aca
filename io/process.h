#pragma once

// A command of the user's. No shell is involved. Everything here throws Error, at `place`.

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnxsat::io {

// Words are split at spaces, and quotes and backslashes work as in a shell; nothing is expanded.
std::vector<std::string> split_command(std::string_view command, const std::string& place);

// A running command. It ends, with all that it started, when this object or this process does.
class Process {
 public:
  // With `conversation`, its standard input and output are ours. All else goes to the log.
  enum class Streams : bool { log_only, conversation };

  Process(std::vector<std::string> words, std::string log_path, Streams streams,
          const std::string& place);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // It is lost if the command has closed its input.
  void say(std::string_view line) const;
  struct Heard {
    std::optional<std::string> line;
    // Why there is no line, unless the time ran out.
    bool has_hung_up = false;
  };
  // A line of over 64 kB comes in pieces.
  Heard hear(double seconds);

  // Closes its input and waits. Empty if it ends well, and else how: "it exited with status 1".
  std::string finish(double seconds);
  // The last lines of the log.
  [[nodiscard]] std::string log_tail() const;

 private:
  class Watchdog;

  std::unique_ptr<Watchdog> watchdog_;
  std::string log_path_;
  pid_t id_ = -1;
  int input_ = -1;
  int output_ = -1;
  std::string unread_;
};

}  // namespace onnxsat::io
