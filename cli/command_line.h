#pragma once

// Declaring and parsing options. CLI11 does the work, in one file, since it is slow to compile.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/console.h"

namespace CLI {
class App;
}

namespace onnxsat::cli {

enum ExitCode : std::uint8_t { kDone = 0, kDifferent = 1, kBadInput = 2, kUndecided = 3 };

struct GivenOption {
  std::string name;
  std::string value;
};

std::string_view program_version();

// The options of one command. Each is stored in a variable, which holds its default till then.
class Parser {
 public:
  explicit Parser(CLI::App& app) : app_(&app) {}

  // The heading under which --help lists the options that follow.
  void section(std::string title) { section_ = std::move(title); }
  void argument(const std::string& name, std::string& value, const std::string& help);
  void arguments(const std::string& name, std::vector<std::string>& values,
                 const std::string& help);
  void flag(const std::string& name, bool& value, const std::string& help);
  void text(const std::string& name, const std::string& kind, std::string& value,
            const std::string& help);
  // May be given several times.
  void texts(const std::string& name, const std::string& kind, std::vector<std::string>& values,
             const std::string& help);
  void choice(const std::string& name, const std::vector<std::string>& choices, std::string& value,
              const std::string& help);
  void count(const std::string& name, std::int64_t least, std::optional<std::int64_t>& value,
             const std::string& help);
  void number(const std::string& name, const std::string& kind, double least,
              std::optional<double>& value, const std::string& help);

  // After parsing: each option that was given, once for each of its values, in the order of --help.
  [[nodiscard]] std::vector<GivenOption> given() const;

 private:
  CLI::App* app_;
  std::string section_ = "Options";
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Parser& parser) = 0;
  // Throws Error for bad input.
  virtual ExitCode run(Console& console) = 0;
};

struct CommandEntry {
  std::string name;
  std::string summary;
  std::unique_ptr<Command> command;
};

// Parses the arguments and runs the command that they name. Every command gets --json and --quiet.
int run_command_line(std::span<CommandEntry> commands, int argc, const char* const* argv);

}  // namespace onnxsat::cli
