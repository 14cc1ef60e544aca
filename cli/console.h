#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace onnxsat::cli {

using Json = nlohmann::ordered_json;

enum class Tone : std::uint8_t { good, bad, warning, heading };

// Results go to standard output, and all else to standard error. A result that cannot be written
// is an Error.
class Console {
 public:
  // Left out if the JSON goes to standard output.
  void print(std::string_view lines);
  // A result that only sums up what the command wrote, which --quiet leaves out too.
  void summarize(std::string_view lines);
  void note(std::string_view line);
  // Unlike a note, --quiet keeps it.
  void warn(std::string_view line);
  void error(std::string_view message);
  // One line that the next replaces, on a terminal only.
  void progress(std::string_view line);
  // Adds the version. Does nothing without --json.
  void write_json(const Json& result);
  void write_json_text(const std::string& document);
  // For each file that the command will write. If that is standard output under another name,
  // results go to standard error from here on; if it is standard error, only errors go there too.
  // Throws Error if another result goes to standard output.
  void reserve_stdout_for(const std::string& path);
  // For standard output: in colour if that is a terminal.
  [[nodiscard]] static std::string styled(std::string_view text, Tone tone);

  std::string json_path;
  bool quiet = false;
  // Starts each note and warning, where several models share the terminal. It hides progress.
  std::string subject;

 private:
  void clear_progress();
  void remark(std::string_view kind, std::string_view line);

  bool shows_progress_ = false;
  // The file that standard output is reserved for, if it is.
  std::string stdout_path_;
  bool stderr_reserved_ = false;
};

// Called first of all. It makes writing to a closed pipe or stream fail, where that would have
// ended the process or gone to the next file that was opened.
void secure_standard_streams();
// Throws Error if anything that went to standard output was lost.
void flush_standard_output();

// Rows as aligned lines. `alignment` has an 'l' or an 'r' for each column.
std::string table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);
// "1.25 ms".
std::string microseconds(double time);

}  // namespace onnxsat::cli
