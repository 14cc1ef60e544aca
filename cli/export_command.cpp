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
  if (found.empty()) throw Error(name, "the file has no rules");
  return found;
}

struct Objection {
  // Empty if the rule may be used.
  std::string reason;
  // `verify` refutes or refuses it, and does not merely leave it open.
  bool is_decided = false;
};

Objection objection_to(const rules::Rule& rule) {
  const verify::RuleProof proof = verify::verify_rule(rule);
  if (proof.tested) return {"only a built-in rule may be marked tested", true};
  const std::string failure = describe_failure(proof);
  if (failure.empty()) return {};
  const bool is_refuted = proof.verdict == verify::Verdict::refuted;
  const bool is_refused = proof.is_refused() || proof.verdict == verify::Verdict::vacuous;
  const char* verb = is_refused ? "refuses" : (is_refuted ? "refutes" : "cannot prove");
  return {fmt::format("'onnxsat verify' {} it:\n{}", verb, failure), is_refuted || is_refused};
}

std::string with_later_lines_indented(std::string_view text) {
  while (text.ends_with('\n')) text.remove_suffix(1);
  std::string indented;
  for (const char c : text) indented += c == '\n' ? "\n    " : std::string(1, c);
  return indented;
}

class ExportRules : public Command {
 public:
  void declare(Parser& parser) override {
    parser.arguments(
        "RULE", words_,
        "Built-in rules or groups, 'all', or .rules files; then the FOLDER to write to");
    parser.choice("--to", {"onnxscript"}, target_, "The rewriter that the rules are for");
    parser.flag("--fast-math", fast_math_,
                "Also export rules that hide or spread a NaN or an infinity");
  }

  ExitCode run(Console& console) override {
    if (words_.size() < 2) throw Error("", "write: onnxsat export RULE... --to onnxscript FOLDER");
    if (target_.empty())
      throw Error("", "name the rewriter that the rules are for: add --to onnxscript");
    const std::string& folder = words_.back();
    if (folder.empty() || io::has_extension(folder, ".rules"))
      throw Error("", fmt::format("the last argument, '{}', must be the folder to write to",
                                  io::printable(folder)));
    Json entries = Json::array();
    std::size_t exported = 0;
    bool has_wrong_rule = false;
    const std::vector<RuleToExport> chosen = chosen_rules();
    for (const auto& [rule, is_builtin] : chosen) {
      console.progress(fmt::format("exporting {} of {}", entries.size() + 1, chosen.size()));
      const Objection objection = is_builtin ? Objection() : objection_to(rule);
      has_wrong_rule |= objection.is_decided;
      exporter::Export result{.refusal = objection.reason};
      if (result.refusal.empty() && rule.fast_math && !fast_math_)
        result.refusal = "it may hide or spread a NaN or an infinity; --fast-math allows that";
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
    if (has_wrong_rule) return kDifferent;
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
      return console.print(fmt::format("{}  {}: {}", Console::styled("refused", Tone::bad), name,
                                       with_later_lines_indented(result.refusal)));
    console.summarize(fmt::format("{} {}, with {} firing case{} and {} near miss{}",
                                  Console::styled("exported", Tone::good), name,
                                  result.firing_cases, result.firing_cases == 1 ? "" : "s",
                                  result.near_misses, result.near_misses == 1 ? "" : "es"));
  }

  std::vector<std::string> words_;
  std::string target_;
  bool fast_math_ = false;
};

}  // namespace

std::unique_ptr<Command> export_command() { return std::make_unique<ExportRules>(); }

}  // namespace onnxsat::cli
