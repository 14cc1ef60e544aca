#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/input_options.h"
#include "cli/model_proof_output.h"
#include "cli/proof_output.h"
#include "frontend/model_file.h"
#include "io/error.h"
#include "io/file.h"
#include "io/wording.h"
#include "optimizer/report/proof_report.h"
#include "runtime/isolation.h"
#include "verify/proof/rule_proof.h"
#include "verify/smt/deadline.h"

namespace onnxsat::cli {
namespace {

using verify::Verdict;

constexpr double kDefaultProofSeconds = 300;
// After the limit, for the proof to say where it stands.
constexpr double kGraceSeconds = 3;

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

  // Z3 and ONNX Runtime do not look at a clock in every loop, so a child process does the work.
  ExitCode run(Console& console) override {
    options_.least_size = allow_empty_ ? 0 : 1;
    options_.time_limit = options_.time_limit.value_or(kDefaultProofSeconds);
    tensor::Model before = frontend::read_model(before_);
    tensor::Model after = frontend::read_model(after_);
    options_.hints = inputs_.hints(before.graph);
    for (const std::string& path : rule_files_) rules_.append_range(rules::read_rules(path));
    verify::require_proved(rules_);
    options_.rules = rules_;
    options_.locates = !report_.empty();
    const auto work = [&](const runtime::Supervisor& supervisor) {
      options_.progress = supervisor.tell;
      Json answer;
      try {
        answer = decide(before, after);
      } catch (const Error& error) {
        answer = {{"place", io::printable(error.place())}, {"cause", error.cause()}};
      }
      return answer.dump(-1, ' ', false, Json::error_handler_t::replace);
    };
    std::string last_step;
    const auto listen = [&](std::string_view line) { console.progress(last_step = line); };
    const auto run = runtime::run_supervised(work, listen, *options_.time_limit + kGraceSeconds);
    const Json answer =
        run.crash.empty() ? Json::parse(run.answer) : answer_of(cut_short(run, last_step));
    if (answer.contains("cause")) throw Error(answer["place"], answer["cause"]);
    console.print(answer["text"].get<std::string>());
    console.write_json(answer["result"]);
    const std::string verdict = answer["result"]["verdict"];
    if (verdict == "proved") return kDone;
    return verdict == "unknown" ? kUndecided : kDifferent;
  }

 private:
  [[nodiscard]] Json decide(const tensor::Model& before, const tensor::Model& after) const {
    std::string queries;
    verify::ModelOptions options = options_;
    if (!files_.smtlib.empty())
      options.smtlib = [&](const std::string& query) { queries += query; };
    const verify::ModelProof proof = verify::prove_models(before, after, options);
    if (proof.verdict == Verdict::vacuous) {
      throw Error(before_, options.assumptions.empty()
                               ? "the model is not valid at any size"
                               : "the model is not valid at any size that --assume allows");
    }
    if (!files_.smtlib.empty()) io::write_file(files_.smtlib, queries);
    if (proof.counterexample && !files_.counterexample.empty())
      verify::write_counterexample(*proof.counterexample, files_.counterexample);
    return answer_of(proof);
  }

  static verify::ModelProof cut_short(const runtime::IsolatedResult& run,
                                      const std::string& last_step) {
    verify::ModelProof proof;
    proof.reason = run.overrun == runtime::Overrun::deadline
                       ? std::string(verify::kOutOfTime)
                       : fmt::format("the proof stopped ({})", io::printable(run.crash));
    if (!last_step.empty()) proof.reason += " while " + last_step;
    return proof;
  }

  // Also writes the report.
  [[nodiscard]] Json answer_of(const verify::ModelProof& proof) const {
    if (!report_.empty())
      io::write_file(report_, optimizer::proof_report(proof, before_ + " → " + after_,
                                                      verdict_text(proof, options_)));
    return {{"text", describe(proof, options_)}, {"result", to_json(proof)}};
  }

  std::string before_;
  std::string after_;
  verify::ModelOptions options_;
  bool allow_empty_ = false;
  std::vector<std::string> rule_files_;
  std::vector<rules::Rule> rules_;
  std::string report_;
  ProofFiles files_;
  InputOptions inputs_;
};

}  // namespace

std::unique_ptr<Command> prove_command() { return std::make_unique<Prove>(); }

}  // namespace onnxsat::cli
