#include <nlohmann/json.hpp>

#include "cli/check_output.h"
#include "cli/commands.h"
#include "cli/input_options.h"
#include "frontend/model_file.h"

namespace onnxsat::cli {
namespace {

class Check : public Command {
 public:
  void declare(Parser& parser) override {
    parser.argument("A", first_, "The reference model");
    parser.argument("B", second_, "The model that should give the same answers");
    parser.flag("--fast-math", options_.fast_math, "Compare only where A's result is finite");
    flags_.declare(parser);
    parser.number("--time-limit", "SECONDS", 0, options_.time_limit,
                  "End with what is known by then");
    inputs_.declare(parser);
  }

  ExitCode run(Console& console) override {
    const tensor::Model first = frontend::read_model(first_);
    const tensor::Model second = frontend::read_model(second_);
    options_.hints = inputs_.hints(first.graph);
    options_.progress = [&](const std::string& stage) { console.progress(stage); };
    flags_.apply(options_);
    console.progress("checking");
    const verify::CheckResult check = verify::check_numerically(first, second, options_);
    show_notes(check, console);
    console.print(describe(check));
    console.write_json(to_json(check));
    if (check.status == verify::CheckStatus::skipped) return kUndecided;
    return check.status == verify::CheckStatus::passed ? kDone : kDifferent;
  }

 private:
  std::string first_;
  std::string second_;
  verify::CheckOptions options_;
  CheckFlags flags_;
  InputOptions inputs_;
};

}  // namespace

std::unique_ptr<Command> check_command() { return std::make_unique<Check>(); }

}  // namespace onnxsat::cli
