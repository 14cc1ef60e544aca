#include "cli/explain_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/explain_output.h"
#include "frontend/model_file.h"
#include "io/file.h"
#include "io/wording.h"
#include "optimizer/declare.h"
#include "optimizer/explain/assumptions.h"
#include "optimizer/report/graphviz.h"
#include "optimizer/report/report.h"

namespace onnxsat::cli {
namespace {

constexpr std::int64_t kMostVariants = 100;

// "out.onnx" gives "out.2.onnx".
std::string numbered(const std::string& output, std::size_t number) {
  std::filesystem::path path(output);
  return path.replace_extension(fmt::format(".{}{}", number, path.extension().string())).string();
}

void write_report(const ExplainOptions::Outcome& outcome, std::vector<optimizer::GroupRow> groups,
                  const std::string& path) {
  std::optional<optimizer::Comparison> comparison;
  if (outcome.optimization.options().objective == cost::Objective::latency)
    comparison.emplace(outcome.optimization, optimizer::CompareOptions());
  const optimizer::Tuning& tuning = outcome.optimization.tuning();
  std::optional<double> measured;
  if (tuning.kept && !tuning.leaves_input_out) measured = tuning.ratios[*tuning.kept];
  io::write_file(path, optimizer::html_report({
                           .model_name = std::filesystem::path(outcome.input).filename().string(),
                           .optimization = &outcome.optimization,
                           .groups = std::move(groups),
                           .comparison = comparison ? &*comparison : nullptr,
                           .measured = measured,
                       }));
}

void show_assumptions(const optimizer::Optimization& optimization, Console& console,
                      Json& explanation) {
  const auto advice = optimizer::advise_assumptions(optimization);
  if (!advice) return;
  std::string options;
  for (const std::string& condition : advice->conditions)
    options += fmt::format(" --assume '{}'", io::printable(condition));
  const double cost = optimization.after().estimate.total;
  console.print(
      fmt::format("{}\n {}\n    saves {} more (modelled), for {:.3f} of this result's cost\n\n",
                  Console::styled("If you can vouch for these sizes", Tone::heading), options,
                  microseconds(cost - advice->cost), advice->cost / cost));
  explanation["assume"] = {{"conditions", advice->conditions}, {"saving", cost - advice->cost}};
}

}  // namespace

void ExplainOptions::declare(Parser& parser) {
  parser.section("Showing why");
  parser.flag("--explain", explain_,
              "List the rules that changed each region, and the matches held back");
  parser.flag("--rule-table", rule_table_,
              "List each rule's work, and what the result loses without each group");
  parser.count("--variants", 1, variants_,
               "Also write up to N runners-up, as OUT with a number before its extension");
  parser.text("--dump-egraph", "FILE.json|.dot", egraph_path_,
              "Write the e-graph: priced, for 'onnxsat extract', or for Graphviz");
  parser.text("--report", "FILE.html", report_path_, "Write a page that shows all this");
}

void ExplainOptions::prepare(optimizer::Options& options) const {
  if (!egraph_path_.empty() && !io::has_extension(egraph_path_, ".json") &&
      !io::has_extension(egraph_path_, ".dot")) {
    throw Error("--dump-egraph",
                fmt::format("'{}' ends in neither .json nor .dot", io::printable(egraph_path_)));
  }
  if (variants_ > kMostVariants)
    throw Error("--variants", fmt::format("there can be {} at most", kMostVariants));
  for (const std::string* path : {&egraph_path_, &report_path_}) {
    if (!path->empty()) io::check_writable(*path);
  }
  options.record = explain_ || !report_path_.empty();
}

void ExplainOptions::write_variants(const Outcome& outcome, Console& console, Json& result) const {
  const optimizer::Optimization& optimization = outcome.optimization;
  const auto count = static_cast<std::size_t>(variants_.value_or(0));
  const double best = optimization.after().estimate.total;
  std::vector<std::vector<std::string>> rows = {
      {"variant", "operators", "modelled cost"},
      {io::printable(outcome.output), fmt::to_string(optimization.after().nodes),
       microseconds(best)}};
  Json& listed = result["variants"] = Json::array();
  offer_runners_up(optimization.proposal(), count, [&](optimizer::Candidate variant) {
    const optimizer::Inspection inspection =
        declare_and_inspect(optimization.proposal().job(), variant);
    if (inspection.failed()) {
      console.note("a variant fails the check, and is left out: " + inspection.check.message);
      return false;
    }
    const std::string path = numbered(outcome.output, listed.size() + 1);
    for (const std::string& note : frontend::write_model(variant.model, path).notes)
      console.note(note);
    const double cost = variant.figures.estimate.total;
    rows.push_back({io::printable(path), fmt::to_string(variant.figures.nodes), microseconds(cost),
                    best > 0 ? fmt::format("{:+.2f}%", 100 * (cost / best - 1)) : ""});
    listed.push_back({{"file", path},
                      {"nodes", variant.figures.nodes},
                      {"cost", cost},
                      {"check", to_string(inspection.check.status)}});
    return true;
  });
  console.summarize(table(rows, "lrrr") + "\n");
}

void ExplainOptions::show(const Outcome& outcome, Console& console, Json& result) const {
  const optimizer::Optimization& optimization = outcome.optimization;
  const optimizer::Search& search = optimization.search();
  if (explain_) {
    const optimizer::Explanation explanation = explain(optimization);
    console.print(explanation_text(explanation));
    result["explanation"] = explanation_json(explanation);
    show_assumptions(optimization, console, result["explanation"]);
  }
  std::vector<optimizer::GroupRow> groups = tabulate_rules(optimization);
  if (rule_table_) {
    weigh_groups(optimization, groups);
    console.print(rule_table_text(groups));
    result["rule_table"] = rule_table_json(groups);
  }
  if (variants_) write_variants(outcome, console, result);
  if (!egraph_path_.empty()) {
    io::write_file(egraph_path_, io::has_extension(egraph_path_, ".dot")
                                     ? graphviz(search)
                                     : cost::priced_json(search.snapshot().alternatives(),
                                                         optimization.options().context,
                                                         search.select_options()));
    result["egraph"] = {{"file", egraph_path_}, {"cost", search.selection().cost}};
  }
  if (!report_path_.empty()) write_report(outcome, std::move(groups), report_path_);
}

}  // namespace onnxsat::cli
