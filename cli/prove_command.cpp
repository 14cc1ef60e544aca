#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/proof_output.h"
#include "frontend/model_file.h"
#include "io/error.h"
#include "io/file.h"
#include "verify/proof/pair.h"

namespace onnxsat::cli {
namespace {

using verify::Verdict;

class Prove : public Command {
 public:
  void declare(Parser& parser) override {
    parser.argument("BEFORE", before_, "A small model, with named dimensions");
    parser.argument("AFTER", after_, "What should replace it, with the same inputs");
    parser.texts("--assume", "CONDITION", assumptions_,
                 "Take this for granted, such as 'P == N' or 'all(scale >= 0)'");
    parser.flag("--allow-empty", allow_empty_, "Let dimensions be 0 too");
    parser.flag("--fast-math", fast_math_, "Over the reals alone: NaN and infinities do not count");
    files_.declare(parser);
  }

  ExitCode run(Console& console) override {
    std::string queries;
    verify::PairOptions options{
        .least_size = allow_empty_ ? 0 : 1, .assumptions = assumptions_, .fast_math = fast_math_};
    if (!files_.smtlib.empty())
      options.smtlib = [&](const std::string& query) { queries += query; };
    tensor::Model before = frontend::read_model(before_);
    tensor::Model after = frontend::read_model(after_);
    console.progress("proving");
    const verify::PairProof proof =
        verify::prove_pair(std::move(before), std::move(after), options);
    if (proof.verdict == Verdict::vacuous) {
      throw Error(before_, assumptions_.empty()
                               ? "the model is not valid at any size"
                               : "the model is not valid at any size that --assume allows");
    }
    if (!files_.smtlib.empty()) io::write_file(files_.smtlib, queries);
    if (proof.counterexample && !files_.counterexample.empty()) {
      verify::write_counterexample(*proof.counterexample, files_.counterexample);
    }
    console.print(report(proof));
    console.write_json(to_json(proof, proof.suggestion));
    if (proof.verdict == Verdict::proved) return kDone;
    return proof.verdict == Verdict::unknown ? kUndecided : kDifferent;
  }

 private:
  [[nodiscard]] std::string report(const verify::PairProof& proof) const {
    if (proof.counterexample) {
      return Console::styled("refuted", Tone::bad) + "\n" +
             indented(describe(*proof.counterexample, proof.suggestion));
    }
    if (proof.verdict == Verdict::refused) return "refused: " + proof.reason;
    if (proof.verdict == Verdict::unknown)
      return Console::styled("unknown", Tone::warning) + ": " + proof.reason;
    return fmt::format("{} over the reals, for all sizes from {}{}",
                       Console::styled("proved", Tone::good), allow_empty_ ? 0 : 1,
                       assumptions_.empty() ? "" : ", under the assumptions given");
  }

  std::string before_;
  std::string after_;
  std::vector<std::string> assumptions_;
  bool allow_empty_ = false;
  bool fast_math_ = false;
  ProofFiles files_;
};

}  // namespace

std::unique_ptr<Command> prove_command() { return std::make_unique<Prove>(); }

}  // namespace onnxsat::cli
