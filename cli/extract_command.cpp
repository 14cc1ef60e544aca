#include <fmt/format.h>

#include "cli/commands.h"
#include "extract/egraph_json.h"

namespace onnxsat::cli {
namespace {

class Extract : public Command {
 public:
  void declare(Parser& parser) override {
    parser.argument("EGRAPH", path_, "An e-graph in egraph-serialize JSON");
    parser.choice("--extractor", {"exact", "greedy"}, extractor_, "Default exact");
    parser.number("--time-limit", "SECONDS", 0, time_limit_,
                  "Stop there, with the best answer found");
  }

  ExitCode run(Console& console) override {
    const extract::NamedProblem egraph = extract::read_egraph(path_);
    console.progress("extracting");
    const auto method = extractor_ == "exact" ? extract::Method::kExact : extract::Method::kGreedy;
    const extract::Selection selection =
        extract::extract(egraph.problem, {.method = method, .time_limit = time_limit_});
    console.print(
        fmt::format("cost {:.9g}, lower bound {:.9g}, in {} e-classes; --json lists the choices",
                    selection.cost, selection.lower_bound, selection.order.size()));
    console.write_json_text(extract::selection_json(egraph, selection));
    return kDone;
  }

 private:
  std::string path_;
  std::string extractor_ = "exact";
  std::optional<double> time_limit_;
};

}  // namespace

std::unique_ptr<Command> extract_command() { return std::make_unique<Extract>(); }

}  // namespace onnxsat::cli
