#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/input_options.h"
#include "cli/model_proof_output.h"
#include "cli/proof_output.h"
#include "frontend/model_file.h"
#include "io/error.h"
#include "io/file.h"
#include "optimizer/report/proof_report.h"
#include "verify/proof/rule_proof.h"

namespace onnxsat::cli {
namespace {

using verify::Verdict;

constexpr double kDefaultProofSeconds = 300;

class Prove : public Command {
 public:
  void declare(Parser& parser) override {
    parser.argument("BEFORE", before_, "A model, of a few nodes or whole");
    parser.argument("AFTER", after_, "What should replace it, with the same inputs");
    parser.texts("--assume", "CONDITION", options_.assumptions,
                 "Take this for granted, such as 'P == N' or 'all(scale >= 0)'");
    parser.flag("--allow-empty", allow_empty_, "Let dimensions be 0 too");
    parser.flag("--fast-math", options_.fast_math,
                "Over the reals alone: NaN and infinities do not count");
    parser.texts("--rules", "FILE", rule_files_, "Prove these rules, and use them too");
    parser.number("--time-limit", "SECONDS", 0, options_.time_limit,
                  "End with what is known by then; default 300");
    parser.text("--report", "FILE", report_, "Draw the regions that changed, as one HTML page");
    files_.declare(parser);
    inputs_.declare(parser);
  }

  ExitCode run(Console& console) override {
    tensor::Model before = frontend::read_model(before_);
    tensor::Model after = frontend::read_model(after_);
    std::vector<rules::Rule> rules;
    for (const std::string& path : rule_files_) rules.append_range(rules::read_rules(path));
    verify::require_proved(rules);
    std::string queries;
    verify::ModelOptions options = options_;
    options.least_size = allow_empty_ ? 0 : 1;
    options.hints = inputs_.hints(before.graph);
    options.rules = rules;
    options.time_limit = options.time_limit.value_or(kDefaultProofSeconds);
    options.locates = !report_.empty();
    options.progress = [&](const std::string& line) { console.progress(line); };
    if (!files_.smtlib.empty())
      options.smtlib = [&](const std::string& query) { queries += query; };
    const verify::ModelProof proof =
        verify::prove_models(std::move(before), std::move(after), options);
    if (proof.verdict == Verdict::vacuous) {
      throw Error(before_, options.assumptions.empty()
                               ? "the model is not valid at any size"
                               : "the model is not valid at any size that --assume allows");
    }
    if (!files_.smtlib.empty()) io::write_file(files_.smtlib, queries);
    if (proof.counterexample && !files_.counterexample.empty())
      verify::write_counterexample(*proof.counterexample, files_.counterexample);
    if (!report_.empty())
      io::write_file(report_, optimizer::proof_report(proof, before_ + " → " + after_,
                                                      verdict_text(proof, options)));
    console.print(describe(proof, options));
    console.write_json(to_json(proof));
    if (proof.verdict == Verdict::proved) return kDone;
    return proof.verdict == Verdict::unknown ? kUndecided : kDifferent;
  }

 private:
  std::string before_;
  std::string after_;
  verify::ModelOptions options_;
  bool allow_empty_ = false;
  std::vector<std::string> rule_files_;
  std::string report_;
  ProofFiles files_;
  InputOptions inputs_;
};

}  // namespace

std::unique_ptr<Command> prove_command() { return std::make_unique<Prove>(); }

}  // namespace onnxsat::cli
