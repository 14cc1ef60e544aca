#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "exporter/export_rule.h"
#include "io/file.h"
#include "io/wording.h"
#include "verify/proof/rule_proof.h"

namespace onnxsat::cli {
namespace {

struct RuleToExport {
  rules::Rule rule;
  bool is_builtin;
};

std::vector<RuleToExport> rules_called(const std::string& name) {
  std::vector<RuleToExport> found;
  std::vector<std::string> known = {"all"};
  for (const rules::Rule& rule : rules::builtin_rules()) {
    known.insert(known.end(), {rule.name, rule.group});
    if (name == rule.name) return {{rule, true}};
    if (name == "all" || name == rule.group) found.emplace_back(rule, true);
  }
  if (!found.empty()) return found;
  std::error_code ignored;
  if (!io::has_extension(name, ".rules") && !std::filesystem::is_regular_file(name, ignored)) {
    const std::string hint = io::did_you_mean(name, known);
    throw Error("", fmt::format("there is no group, rule or file '{}'{}", io::printable(name),
                                hint.empty() ? "; 'onnxsat rules' lists them" : hint));
  }
  for (rules::Rule& rule : rules::read_rules(name)) found.emplace_back(std::move(rule), false);
  return found;
}

// Empty if a rule from a file may be used.
std::string objection_to(const rules::Rule& rule) {
  const verify::RuleProof proof = verify::verify_rule(rule);
  if (proof.tested) return "only a built-in rule may be marked tested";
  const std::string failure = describe_failure(proof);
  return failure.empty() ? "" : "it does not pass 'onnxsat verify': " + failure;
}

class ExportRules : public Command {
 public:
  void declare(Parser& parser) override {
    parser.arguments(
        "RULE", words_,
        "Built-in rules or groups, 'all', or .rules files; then the FOLDER to write to");
    parser.choice("--to", {"onnxscript"}, target_, "The rewriter that the rules are for");
  }

  ExitCode run(Console& console) override {
    if (words_.size() < 2 || target_.empty())
      throw Error("", "write: onnxsat export RULE... --to onnxscript FOLDER");
    const std::string& folder = words_.back();
    if (folder.empty() || io::has_extension(folder, ".rules"))
      throw Error("", fmt::format("the last argument, '{}', must be the folder to write to",
                                  io::printable(folder)));
    Json entries = Json::array();
    std::size_t exported = 0;
    const std::vector<RuleToExport> chosen = chosen_rules();
    for (const auto& [rule, is_builtin] : chosen) {
      console.progress(fmt::format("exporting {} of {}", entries.size() + 1, chosen.size()));
      exporter::Export result{.refusal = is_builtin ? "" : objection_to(rule)};
      if (result.refusal.empty()) result = exporter::export_rule(rule);
      exporter::write_files(result, folder);
      exported += result.refusal.empty() ? 1 : 0;
      show(rule, result, console);
      entries.push_back({{"name", rule.name},
                         {"status", result.refusal.empty() ? "exported" : "refused"},
                         {"reason", result.refusal},
                         {"firing_cases", result.firing_cases},
                         {"near_misses", result.near_misses},
                         {"without_near_miss", result.unmissed}});
    }
    console.summarize(
        fmt::format("{} of {} exported to {}", exported, chosen.size(), io::printable(folder)));
    console.write_json({{"rules", entries}});
    return exported > 0 ? kDone : kUndecided;
  }

 private:
  [[nodiscard]] std::vector<RuleToExport> chosen_rules() const {
    std::vector<RuleToExport> chosen;
    for (const std::string& word : std::span(words_).first(words_.size() - 1)) {
      for (RuleToExport& next : rules_called(word)) {
        const auto same = std::ranges::find_if(chosen, [&](const RuleToExport& earlier) {
          return earlier.rule.name == next.rule.name;
        });
        if (same == chosen.end()) {
          chosen.push_back(std::move(next));
        } else if (same->rule.source->text != next.rule.source->text) {
          throw next.rule.error_at(
              next.rule.begin,
              fmt::format("{} has a rule '{}' too, which takes the same file",
                          io::printable(same->rule.source->file), io::printable(next.rule.name)));
        }
      }
    }
    return chosen;
  }

  static void show(const rules::Rule& rule, const exporter::Export& result, Console& console) {
    const std::string name = io::printable(rule.name);
    if (!result.refusal.empty())
      return console.print(
          fmt::format("{}  {}: {}", Console::styled("refused", Tone::bad), name, result.refusal));
    console.summarize(fmt::format("{} {}: tests {} firing, {} not",
                                  Console::styled("exported", Tone::good), name,
                                  result.firing_cases, result.near_misses));
  }

  std::vector<std::string> words_;
  std::string target_;
};

}  // namespace

std::unique_ptr<Command> export_command() { return std::make_unique<ExportRules>(); }

}  // namespace onnxsat::cli
