#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "audit/campaign.h"
#include "cli/commands.h"
#include "cli/rule_names.h"
#include "io/wording.h"

namespace onnxsat::cli {
namespace {

constexpr std::int64_t kModelsPerRule = 60;
constexpr std::int64_t kMostModelsByDefault = 6000;

class Audit : public Command {
 public:
  void declare(Parser& parser) override {
    parser.argument("FOLDER", folder_, "Where the findings go");
    parser.text("--run", "COMMAND", options_.command,
                "The optimizer, with {in} and {out} for its files; it runs without a shell");
    parser.texts("--only", "NAME", only_, "Make models from just this rule or group");
    parser.texts("--rules", "FILE", files_, "Make models from these rules, not the built-in ones");
    parser.count("--count", 1, count_, "How many models; default 60 for each rule, up to 6000");
    parser.count("--seed", 0, seed_, "Another number gives other models; default 0");
    parser.number("--timeout", "SECONDS", 0, options_.run_seconds,
                  "For one run of the command; the default follows from its first run");
    parser.number("--time-limit", "SECONDS", 0, options_.seconds, "End with what is found by then");
  }

  ExitCode run(Console& console) override {
    if (options_.command.empty())
      throw Error("", "write: onnxsat audit --run 'COMMAND {in} {out}' FOLDER");
    const std::vector<rules::Rule> rules = rules_to_audit();
    std::error_code failure;
    std::filesystem::create_directories(folder_, failure);
    if (failure) throw Error(folder_, "cannot make the folder: " + failure.message());
    options_.count =
        count_.value_or(std::min(kModelsPerRule * std::ssize(rules), kMostModelsByDefault));
    options_.seed = seed_.value_or(0);
    options_.progress = [&](std::int64_t tried) {
      console.progress(
          fmt::format("{} of {} models, {} found", tried, options_.count, paths_.size()));
    };
    options_.found = [&](const audit::Finding& finding) {
      paths_.push_back(write_finding(finding, options_.command, folder_));
      console.print(fmt::format(
          "{} {}: {}\n        {}",
          Console::styled(fmt::format("{:7}", to_string(finding.fault.kind)), Tone::bad),
          finding.operators(), io::printable(finding.fault.message), io::printable(paths_.back())));
    };
    const audit::Outcome outcome = audit::run_audit(rules, options_);
    show(outcome, console);
    if (!outcome.findings.empty()) return kDifferent;
    return outcome.tried > 0 && outcome.unconfirmed == 0 ? kDone : kUndecided;
  }

 private:
  [[nodiscard]] std::vector<rules::Rule> rules_to_audit() const {
    std::vector<rules::Rule> rules;
    if (files_.empty() || !only_.empty()) rules = rules::builtin_rules();
    for (const std::string& path : files_) rules.append_range(rules::read_rules(path));
    keep_only(only_, rules);
    return rules;
  }

  void show(const audit::Outcome& outcome, Console& console) const {
    if (!outcome.stopped.empty()) console.warn("it stopped early: " + outcome.stopped);
    if (outcome.unconfirmed > 0) {
      console.warn(fmt::format("{} faults showed only among other models, or not a second time",
                               outcome.unconfirmed));
    }
    if (outcome.unjudged > 0) {
      console.warn(fmt::format(
          "{} models were not judged, since the original failed or was slow in ONNX Runtime",
          outcome.unjudged));
    }
    if (outcome.tried > 0 && outcome.changed == 0 && outcome.findings.empty())
      console.warn("the command changed no model, so none of its rewrites was tested");
    std::string summary = fmt::format("{} finding{} in {} models", outcome.findings.size(),
                                      outcome.findings.size() == 1 ? "" : "s", outcome.tried);
    if (outcome.changed > 0) {
      summary += fmt::format(
          "; the command changed {}: {} faulty, {} proved equal, {} equal on test data only",
          outcome.changed, outcome.faulty, outcome.proved,
          outcome.changed - outcome.faulty - outcome.proved);
    }
    console.summarize(summary);
    Json findings = Json::array();
    for (std::size_t i = 0; i < paths_.size(); ++i) {
      const audit::Finding& finding = outcome.findings[i];
      findings.push_back(
          {{"kind", to_string(finding.fault.kind)},
           {"before", paths_[i] + "/before.onnx"},
           {"after", finding.run.bytes.empty() ? Json() : Json(paths_[i] + "/after.onnx")},
           {"inputs", paths_[i] + "/inputs.npz"},
           {"report", paths_[i] + "/report.md"},
           {"operators", finding.operators()},
           {"message", io::printable(finding.fault.message)},
           {"rule", finding.rule},
           {"by_proof", finding.fault.by_proof},
           {"seen", finding.seen}});
    }
    console.write_json({{"findings", findings},
                        {"models", outcome.tried},
                        {"changed", outcome.changed},
                        {"proved", outcome.proved},
                        {"faulty", outcome.faulty},
                        {"unjudged", outcome.unjudged},
                        {"unconfirmed", outcome.unconfirmed},
                        {"runs", outcome.runs},
                        {"stopped", outcome.stopped}});
  }

  std::string folder_;
  std::vector<std::string> only_;
  std::vector<std::string> files_;
  std::optional<std::int64_t> count_;
  std::optional<std::int64_t> seed_;
  audit::Options options_;
  // Of the findings.
  std::vector<std::string> paths_;
};

}  // namespace

std::unique_ptr<Command> audit_command() { return std::make_unique<Audit>(); }

}  // namespace onnxsat::cli
