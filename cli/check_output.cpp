#include "cli/check_output.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "io/wording.h"

namespace onnxsat::cli {

void CheckFlags::declare(Parser& parser) {
  parser.number("--tolerance", "X", 0, tolerance_,
                "How far a float may differ, as a share of its output's largest or of 1");
  parser.flag("--only-inputs", only_inputs_, "Check on --inputs and nothing else");
}

void CheckFlags::apply(verify::CheckOptions& options) const {
  options.tolerance = tolerance_;
  options.only_inputs = only_inputs_;
}

std::string describe(const verify::CheckResult& check) {
  if (check.status == verify::CheckStatus::passed) {
    const std::string where = check.output.empty()
                                  ? ""
                                  : fmt::format(", in '{}' (tolerance {:.2g})",
                                                io::printable(check.output), check.tolerance);
    return fmt::format("{} on {} input{}; the largest difference is {:.2g}{}",
                       Console::styled("passed", Tone::good), check.trials,
                       check.trials == 1 ? "" : "s", check.max_abs_error, where);
  }
  const Tone tone = check.status == verify::CheckStatus::failed ? Tone::bad : Tone::warning;
  return fmt::format("{}: {}", Console::styled(to_string(check.status), tone), check.message);
}

void show_notes(const verify::CheckResult& check, Console& console) {
  for (const std::string& note : check.notes) {
    const bool is_of_given =
        note.starts_with(verify::kRejectsInputs) || note.starts_with(verify::kLacksInputs);
    is_of_given ? console.warn(note) : console.note(note);
  }
}

Json to_json(const verify::CheckResult& check) {
  return {{"status", to_string(check.status)},
          {"max_abs_error", check.max_abs_error},
          {"output", check.output},
          {"tolerance", check.tolerance},
          {"first_difference", check.first_difference},
          {"trials", check.trials},
          {"message", check.message},
          {"notes", check.notes}};
}

}  // namespace onnxsat::cli
