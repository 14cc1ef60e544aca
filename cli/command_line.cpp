#include "cli/command_line.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/limits_output.h"
#include "io/destination.h"
#include "io/error.h"
#include "io/file.h"
#include "io/file_guard.h"
#include "io/wording.h"

namespace onnxsat::cli {
namespace {

constexpr std::int64_t kLargestCount = 1'000'000'000;

template <typename Number>
std::optional<Number> parse_number(const std::string& text) {
  Number value{};
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
  return problem == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                    : std::nullopt;
}

// CLI11 would complain first of what a mistyped word leaves missing.
void check_words(const CLI::App& app, std::span<const char* const> words) {
  if (words.empty() || words[0][0] == '-') return;
  std::vector<std::string> known;
  for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  if (!std::ranges::contains(known, words[0])) {
    const bool is_model =
        io::has_extension(words[0], ".onnx") || io::has_extension(words[0], ".onnxtxt");
    throw Error("", fmt::format("there is no command '{}'{}", io::printable(words[0]),
                                is_model ? "; to optimize it, run 'onnxsat optimize IN OUT'"
                                         : io::did_you_mean(words[0], known)));
  }
  known.clear();
  for (const CLI::Option* option : app.get_subcommand(words[0])->get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  for (const std::string_view word : words) {
    if (word == "--") return;
    const std::string_view name = word.substr(0, word.find('='));
    if (!name.starts_with("--") || std::ranges::contains(known, name)) continue;
    throw Error("", fmt::format("'{}' has no option '{}'{}", words[0], io::printable(name),
                                io::did_you_mean(name, known)));
  }
}

std::string value_given(const CLI::App& command, const char* name) {
  const CLI::Option* option = command.get_option_no_throw(name);
  return option == nullptr || option->empty() ? "" : option->results()[0];
}

// A report must not replace a model or another file that the command is given.
void check_report_path(const CLI::App& command, const char* name, const std::string& path) {
  const auto resolved = [](const std::string& given) {
    std::error_code ignored;
    if (io::is_stream(given)) return std::filesystem::path(given);
    return std::filesystem::weakly_canonical(std::filesystem::absolute(given, ignored), ignored);
  };
  for (const CLI::Option* other : command.get_options()) {
    const bool names_a_file = other->get_positional() || other->get_option_text().contains("FILE");
    if (other->get_name() != name && names_a_file &&
        std::ranges::contains(other->results(), resolved(path), resolved)) {
      throw Error(name,
                  fmt::format("'{}' is also given as {}", io::printable(path), other->get_name()));
    }
  }
}

// Before the work, and before anything is printed.
void prepare_outputs(const CLI::App& command, Console& console) {
  const std::string output = value_given(command, "OUT");
  std::error_code ignored;
  if (std::filesystem::equivalent(value_given(command, "IN"), output, ignored))
    io::FileGuard::allow_replacing(output);
  if (io::is_stream(output) && !value_given(command, "--variants").empty())
    throw Error("--variants", "they are written beside OUT, which must then be a file");
  console.reserve_stdout_for(output);
  for (const char* name : {"--json", "--report", "--dump-egraph", "--smtlib", "--list-models"}) {
    const std::string path = value_given(command, name);
    if (path.empty() || path == "-") continue;
    check_report_path(command, name, path);
    console.reserve_stdout_for(path);
    io::check_writable(path);
  }
}

int run_command(CLI::App& app, std::span<CommandEntry> commands, std::span<const char* const> words,
                Console& console) {
  check_words(app, words.subspan(1));
  try {
    app.parse(static_cast<int>(words.size()), words.data());
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    throw Error("", fmt::format("{}; see --help", io::printable(error.what())));
  }
  for (CommandEntry& entry : commands) {
    if (!app.got_subcommand(entry.name)) continue;
    const io::FileGuard guard;
    prepare_outputs(*app.get_subcommand(entry.name), console);
    try {
      return entry.command->run(console);
    } catch (const optimizer::BeyondLimits& refusal) {
      console.error(refusal.what());
      console.write_json(refusal_json(refusal));
      return kUndecided;
    }
  }
  std::fputs(app.help().c_str(), stderr);
  return kBadInput;
}

}  // namespace

void Parser::argument(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help)->required()->type_name("");
}

void Parser::arguments(const std::string& name, std::vector<std::string>& values,
                       const std::string& help) {
  app_->add_option(name, values, help)->type_name("");
}

void Parser::flag(const std::string& name, bool& value, const std::string& help) {
  app_->add_flag(name, value, help)->group(section_);
}

void Parser::text(const std::string& name, const std::string& kind, std::string& value,
                  const std::string& help) {
  app_->add_option(name, value, help)->option_text(kind)->group(section_);
}

void Parser::texts(const std::string& name, const std::string& kind,
                   std::vector<std::string>& values, const std::string& help) {
  app_->add_option(name, values, help)->option_text(kind)->allow_extra_args(false)->group(section_);
}

void Parser::choice(const std::string& name, const std::vector<std::string>& choices,
                    std::string& value, const std::string& help) {
  const std::string listed = fmt::to_string(fmt::join(choices, "|"));
  const auto store = [=, &value](const std::string& given) {
    if (!std::ranges::contains(choices, given)) {
      throw Error(name, fmt::format("'{}' is not one of {}{}", io::printable(given), listed,
                                    io::did_you_mean(given, choices)));
    }
    value = given;
  };
  app_->add_option_function<std::string>(name, store, help)->option_text(listed)->group(section_);
}

void Parser::count(const std::string& name, std::int64_t least, std::optional<std::int64_t>& value,
                   const std::string& help) {
  const auto store = [=, &value](const std::string& given) {
    value = parse_number<std::int64_t>(given);
    if (value >= least && value <= kLargestCount) return;
    throw Error(name, fmt::format("'{}' is not a whole number from {} to {}", io::printable(given),
                                  least, kLargestCount));
  };
  app_->add_option_function<std::string>(name, store, help)->option_text("N")->group(section_);
}

void Parser::number(const std::string& name, const std::string& kind, double least,
                    std::optional<double>& value, const std::string& help) {
  const auto store = [=, &value](const std::string& given) {
    value = parse_number<double>(given);
    if (value && *value >= least && std::isfinite(*value)) return;
    throw Error(name,
                fmt::format("'{}' is not a number of at least {}", io::printable(given), least));
  };
  app_->add_option_function<std::string>(name, store, help)->option_text(kind)->group(section_);
}

std::vector<GivenOption> Parser::given() const {
  std::vector<GivenOption> options;
  for (const CLI::Option* option : std::as_const(*app_).get_options()) {
    if (option->get_positional()) continue;
    for (const std::string& value : option->results())
      options.push_back({option->get_name(), value});
  }
  return options;
}

std::string_view program_version() { return ONNXSAT_VERSION; }

int run_command_line(std::span<CommandEntry> commands, int argc, const char* const* argv) {
  secure_standard_streams();
  CLI::App app("Finds the fastest form of an ONNX model that gives the same answers.", "onnxsat");
  app.set_version_flag("--version", "onnxsat " ONNXSAT_VERSION);
  app.footer(
      "Exit codes: 0 done, equal or proved; 1 different or refuted; 2 bad usage or input; 3 "
      "undecided.");
  app.require_subcommand(0, 1);
  Console console;
  for (CommandEntry& entry : commands) {
    Parser parser(*app.add_subcommand(entry.name, entry.summary));
    entry.command->declare(parser);
    parser.section("Output");
    parser.text("--json", "FILE", console.json_path,
                "Write the result for programs; - is standard output");
    parser.flag("--quiet", console.quiet, "No progress, notes or summary");
  }
  try {
    const int code = run_command(app, commands, std::span(argv, argc), console);
    flush_standard_output();
    return code;
  } catch (const std::bad_alloc&) {
    console.error("out of memory");
  } catch (const std::exception& error) {
    console.error(error.what());
  }
  return kBadInput;
}

}  // namespace onnxsat::cli
