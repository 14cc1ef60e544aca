#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/proof_output.h"
#include "cli/rule_names.h"
#include "io/file.h"
#include "io/wording.h"
#include "verify/proof/rule_proof.h"

namespace onnxsat::cli {
namespace {

using rules::Rule;
using verify::RuleProof;
using verify::Verdict;

std::string verdict_of(const RuleProof& proof) {
  if (proof.is_refused()) return "refused";
  return proof.tested ? "tested" : to_string(proof.verdict);
}

ExitCode exit_code_of(const RuleProof& proof) {
  if (proof.is_refused() || proof.verdict == Verdict::refuted || proof.verdict == Verdict::vacuous)
    return kDifferent;
  return proof.tested || proof.verdict == Verdict::proved ? kDone : kUndecided;
}

std::vector<std::string> remarks_on(const RuleProof& proof) {
  std::vector<std::string> remarks;
  if (proof.tested) remarks.push_back(io::printable(proof.reason));
  if (proof.assumes_nearness) remarks.emplace_back("takes a rounded constant for the exact one");
  if (!proof.hides.empty()) remarks.push_back("hides it when " + proof.hides);
  if (!proof.spreads.empty()) remarks.push_back("spreads it when " + proof.spreads);
  if (proof.rounding.untried) remarks.emplace_back("too large to try in floats");
  return remarks;
}

std::string report(const RuleProof& proof, std::size_t name_width) {
  const bool passed = exit_code_of(proof) == kDone;
  const Tone tone = proof.tested ? Tone::warning : Tone::good;
  const std::string verdict =
      Console::styled(fmt::format("{:7}", verdict_of(proof)), passed ? tone : Tone::bad);
  const std::string head =
      fmt::format("{} {:{}} {:5.2f} s", verdict, proof.rule->name, name_width, proof.seconds);
  if (!passed) return head + "\n" + indented(describe_failure(proof));
  std::vector<std::string> remarks = remarks_on(proof);
  remarks.insert(remarks.begin(), proof.rule->describe_scope());
  return fmt::format("{} {:5} {}  {}", head, proof.cases, proof.cases == 1 ? "case " : "cases",
                     fmt::join(remarks, "; "));
}

Json entry_of(const RuleProof& proof) {
  Json entry = {{"name", proof.rule->name}};
  entry.update(to_json(proof, proof.suggestion));
  entry["verdict"] = verdict_of(proof);
  entry["seconds"] = proof.seconds;
  entry["scope"] = proof.rule->describe_scope();
  entry["cases"] = proof.cases;
  entry["assumes_nearness"] = proof.assumes_nearness;
  entry["hides_non_finite"] = !proof.hides.empty();
  entry["spreads_non_finite"] = !proof.spreads.empty();
  entry["rounding_trials"] = proof.rounding.trials;
  entry["loses_accuracy"] = !proof.rounding.loss.empty();
  if (proof.is_refused()) entry["reason"] = describe_failure(proof);
  if (!proof.failed_case.empty()) entry["case"] = proof.failed_case;
  return entry;
}

std::string tally(const std::vector<RuleProof>& proofs) {
  std::map<std::string, int> counts;
  for (const RuleProof& proof : proofs) ++counts[verdict_of(proof)];
  std::string text = fmt::format("{} rule{}", proofs.size(), proofs.size() == 1 ? "" : "s");
  for (const auto& [verdict, count] : counts) text += fmt::format(", {} {}", count, verdict);
  return text;
}

class Verify : public Command {
 public:
  void declare(Parser& parser) override {
    parser.arguments("FILE", paths_, "Rule files; without one, the built-in library");
    parser.texts("--only", "NAME", only_, "Verify just this rule or group");
    parser.count("--jobs", 1, jobs_, "How many rules to prove at once; default one for each core");
    parser.number("--time-limit", "SECONDS", 0, time_limit_, "End with what is known by then");
    files_.declare(parser);
  }

  ExitCode run(Console& console) override {
    const std::vector<Rule> rules = chosen_rules();
    std::size_t name_width = 0;
    for (const Rule& rule : rules) name_width = std::max(name_width, rule.name.size());
    const verify::VerifyOptions options{
        .threads = static_cast<int>(std::min(jobs_.value_or(0), std::ssize(rules))),
        .smtlib = !files_.smtlib.empty(),
        .time_limit = time_limit_,
        .report = [&](const RuleProof& proof) { console.print(report(proof, name_width)); }};
    const std::vector<RuleProof> proofs = verify::verify_rules(rules, options);
    write_files(proofs);
    Json entries = Json::array();
    ExitCode code = kDone;
    for (const RuleProof& proof : proofs) {
      entries.push_back(entry_of(proof));
      if (code != kDifferent && exit_code_of(proof) != kDone) code = exit_code_of(proof);
    }
    console.print(tally(proofs));
    console.write_json({{"rules", entries}});
    return code;
  }

 private:
  [[nodiscard]] std::vector<Rule> chosen_rules() const {
    std::vector<Rule> rules = paths_.empty() ? rules::builtin_rules() : std::vector<Rule>();
    for (const std::string& path : paths_) {
      for (Rule& rule : rules::read_rules(path)) rules.push_back(std::move(rule));
    }
    keep_only(only_, rules);
    return rules;
  }

  void write_files(const std::vector<RuleProof>& proofs) const {
    std::string queries;
    for (const RuleProof& proof : proofs) {
      queries += fmt::format("; rule {}\n{}", proof.rule->name, proof.smtlib);
      if (proof.counterexample && !files_.counterexample.empty()) {
        verify::write_counterexample(*proof.counterexample,
                                     files_.counterexample + "/" + proof.rule->name);
      }
    }
    if (!files_.smtlib.empty()) io::write_file(files_.smtlib, queries);
  }

  std::vector<std::string> paths_;
  std::vector<std::string> only_;
  std::optional<std::int64_t> jobs_;
  std::optional<double> time_limit_;
  ProofFiles files_;
};

}  // namespace

std::unique_ptr<Command> verify_command() { return std::make_unique<Verify>(); }

}  // namespace onnxsat::cli
