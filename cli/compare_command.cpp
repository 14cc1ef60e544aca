#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/check_output.h"
#include "cli/commands.h"
#include "cli/explain_output.h"
#include "cli/pipeline_options.h"
#include "cli/summary.h"
#include "frontend/model_file.h"
#include "io/file.h"
#include "io/wording.h"
#include "optimizer/inspect.h"
#include "optimizer/report/report.h"
#include "runtime/timing.h"

namespace onnxsat::cli {
namespace {

using optimizer::Comparison;
using optimizer::Contender;
using optimizer::OrderKind;
using optimizer::Pipeline;
using Rows = std::vector<std::vector<std::string>>;

constexpr std::size_t kRegionsShown = 6;
constexpr std::int64_t kMostRounds = 100;

struct Rival {
  std::string name;
  tensor::Model model;
};

// A line of the table, and how to get its model.
struct Entry {
  Contender contender;
  // Under --write, without its extension; empty for a model that has a file.
  std::string file;
  std::function<std::optional<tensor::Model>()> model;
  bool is_checked = false;
};

std::string fine_ratio(double cost, double original) {
  return original > 0 ? fmt::format("{:.3f}x", cost / original) : "";
}

Rows::value_type headings(Rows::value_type cells) {
  for (std::string& cell : cells) cell = Console::styled(cell, Tone::heading);
  return cells;
}

std::vector<Entry> entries_of(const Comparison& comparison, const std::vector<Rival>& rivals) {
  std::vector<Entry> entries;
  const auto add = [&](const Pipeline& pipeline, const std::string& name, const std::string& file) {
    entries.push_back({{fmt::format("{} ({})", name, to_string(pipeline.policy)), pipeline.cost},
                       file,
                       [&] { return comparison.model(pipeline); }});
  };
  for (const auto& [position, pipeline] : std::views::enumerate(comparison.pipelines())) {
    const std::string_view policy = to_string(pipeline.policy);
    if (pipeline.kind == OrderKind::conventional)
      add(pipeline, "conventional order", fmt::format("conventional-{}", policy));
    if (pipeline.kind == OrderKind::named) {
      add(pipeline, fmt::to_string(fmt::join(pipeline.passes, ",")),
          fmt::format("order{}-{}", position / optimizer::kPolicies.size(), policy));
    }
  }
  add(comparison.best(), "best order", "best-order");
  entries.back().contender.is_best_order = true;
  for (const Rival& rival : rivals) {
    entries.push_back({{rival.name, comparison.plain().figures(rival.model).estimate.total},
                       "",
                       [&] { return std::optional(rival.model); }});
  }
  entries.push_back({{"saturation", comparison.saturation_cost()},
                     "saturation",
                     [&] { return std::optional(comparison.saturation().output()); },
                     comparison.seeded() == nullptr});
  return entries;
}

std::string contenders_text(const std::vector<Contender>& contenders, double original) {
  Rows rows = {headings({"", "modelled cost", "of the input"}), {"input", microseconds(original)}};
  for (const Contender& contender : contenders) {
    rows.push_back({io::printable(contender.name), microseconds(contender.cost),
                    fine_ratio(contender.cost, original)});
    if (!contender.measured) continue;
    rows.back().push_back(fine_ratio(*contender.measured, 1));
    rows[0].resize(4, Console::styled("measured", Tone::heading));
  }
  return table(rows, "lrrr") + "\n";
}

std::string spread_text(const Comparison& comparison) {
  const std::size_t orders = comparison.order_count();
  Rows rows = {
      headings({fmt::format("{} order{} of {} group{}{}", orders, orders == 1 ? "" : "s",
                            comparison.groups().size(), comparison.groups().size() == 1 ? "" : "s",
                            comparison.tried_all_orders() ? " (all)" : " (a sample)"),
                "best", "median", "worst"})};
  for (const optimizer::Policy policy : optimizer::kAllPolicies) {
    const std::vector<double> costs = comparison.costs(policy);
    rows.push_back({fmt::format("{}: {}", to_string(policy), describe(policy)),
                    microseconds(costs.front()), microseconds(costs[costs.size() / 2]),
                    microseconds(costs.back())});
  }

  return fmt::format("{}\nbest order: {}\n", table(rows, "lrrr"),
                     io::printable(to_string(comparison.best())));
}

Json pipeline_json(const Pipeline& pipeline) {
  Json result = {{"passes", pipeline.passes},
                 {"cost", pipeline.cost},
                 {"policy", to_string(pipeline.policy)},
                 {"kind", to_string(pipeline.kind)}};
  if (pipeline.policy != optimizer::Policy::tuned) return result;
  for (const optimizer::Policy policy : pipeline.policies)
    result["policies"].push_back(to_string(policy));
  return result;
}

Json comparison_json(const Comparison& comparison, const std::vector<Contender>& contenders,
                     std::span<const optimizer::Region> further) {
  const optimizer::Optimization& plain = comparison.plain();
  std::string reason(plain.search().stop_reason());
  std::ranges::replace(reason, ' ', '_');
  Json result = {{"target", cost::name_of(*plain.options().context.profile)},
                 {"original", comparison.original_cost()},
                 {"saturation", comparison.saturation_cost()},
                 {"gap", comparison.saturation().search().selection().gap},
                 {"stop_reason", reason},
                 {"fallbacks", fallbacks_json(plain)},
                 {"seeded", comparison.seeded() != nullptr},
                 {"saturation_alone", plain.after().estimate.total},
                 {"best", pipeline_json(comparison.best())},
                 {"all_orders", comparison.tried_all_orders()}};
  for (const Pipeline& pipeline : comparison.pipelines())
    result["orders"].push_back(pipeline_json(pipeline));
  for (const Contender& contender : contenders) {
    Json row = {{"name", contender.name}, {"cost", contender.cost}};
    if (contender.measured) row["measured_ratio"] = *contender.measured;
    result["rows"].push_back(std::move(row));
  }
  result["further"] = regions_json(further);
  return result;
}

class Compare : public Command {
 public:
  void declare(Parser& parser) override {
    parser.argument("MODEL", path_, "The model: .onnx or .onnxtxt");
    parser.section("Orders");
    parser.texts("--order", "NAME,NAME,...", named_, "Also run these groups or rules in order");
    parser.text("--orders", "N|all", sample_,
                "How many orders to draw (default 24, and fewer for a large model)");
    parser.count("--seed", 0, seed_, "For drawing them (default 0)");
    parser.count("--rounds", 1, rounds_, "How often a pipeline may repeat its order (default 3)");
    parser.section("Results");
    parser.texts("--with", "[NAME=]FILE", rivals_, "Add another tool's output as a row");
    parser.flag("--measure", measure_, "Time each row against the input");
    parser.text("--write", "FOLDER", folder_, "Write each row's model there");
    parser.text("--report", "FILE.html", report_, "Write a page that shows all this");
    parser.flag("--no-check", pipeline_.no_check,
                "Skip the numeric check of what is written or reported");
    pipeline_.check_flags.declare(parser);
    pipeline_.inputs.declare(parser);
    pipeline_.target.declare(parser);
    pipeline_.search.declare(parser);
  }

  ExitCode run(Console& console) override {
    const optimizer::CompareOptions wanted = compare_options();
    optimizer::Options options = pipeline_.options(console);
    check_comparable(wanted, options);
    prepare_paths();
    console.progress("reading");
    tensor::Model model = pipeline_.search.read(path_);
    verify::InputHints hints = pipeline_.inputs.hints(model.graph);
    options.record = true;
    if (folder_.empty() && report_.empty()) options.check.reset();
    const std::vector<Rival> rivals = read_rivals();
    if (measure_) pipeline_.target.expect_timing();

    const optimizer::Optimization plain =
        pipeline_.run(std::move(model), hints, std::move(options), console);
    warn_if_unchecked(plain, console);
    if (measure_) timed_on_ = verify::typical_inputs(plain.input(), hints);
    Comparison comparison(plain, wanted);
    comparison.seed();
    std::vector<Contender> contenders;
    for (Entry& entry : entries_of(comparison, rivals)) {
      if (measure_ || !folder_.empty()) realize(entry, plain, console);
      contenders.push_back(std::move(entry.contender));
    }

    const std::vector<optimizer::Region> further = comparison.further();
    const std::string measured = optimizer::measured_verdict(contenders);
    console.print(contenders_text(contenders, comparison.original_cost()) +
                  spread_text(comparison) + (measured.empty() ? comparison.verdict() : measured));
    console.print(io::printable(comparison.difference()));
    if (!further.empty())
      console.print("\nWhat the best order left undone:\n\n" +
                    regions_text(further, kRegionsShown));
    if (!report_.empty()) write_report(comparison, contenders);
    console.write_json(comparison_json(comparison, contenders, further));
    return differs_ ? kDifferent : kDone;
  }

 private:
  [[nodiscard]] optimizer::CompareOptions compare_options() const {
    optimizer::CompareOptions wanted{.all = sample_ == "all",
                                     .seed = static_cast<std::uint64_t>(seed_.value_or(0))};
    wanted.rounds = static_cast<int>(std::min(rounds_.value_or(wanted.rounds), kMostRounds));
    for (const std::string& order : named_)
      wanted.named.push_back(std::views::split(order, ',') | std::ranges::to<optimizer::Order>());
    if (sample_.empty() || wanted.all) return wanted;
    std::int64_t count = -1;
    const char* last = std::to_address(sample_.end());
    if (std::from_chars(sample_.data(), last, count).ptr != last || count < 0) {
      throw Error("--orders",
                  fmt::format("'{}' is neither a count nor 'all'", io::printable(sample_)));
    }
    wanted.sample = count;
    return wanted;
  }

  void prepare_paths() const {
    if (!report_.empty()) io::check_writable(report_);
    if (folder_.empty()) return;
    std::error_code problem;
    std::filesystem::create_directories(folder_, problem);
    if (problem) throw Error(io::printable(folder_), problem.message());
    io::check_writable(folder_ + "/saturation.onnx");
  }

  [[nodiscard]] std::vector<Rival> read_rivals() const {
    std::vector<Rival> rivals;
    for (const std::string& given : rivals_) {
      std::error_code ignored;
      const std::size_t sign =
          std::filesystem::exists(given, ignored) ? std::string::npos : given.find('=');
      const std::string file = sign == std::string::npos ? given : given.substr(sign + 1);
      rivals.push_back({given.substr(0, sign), pipeline_.search.read(file)});
      verify::InputHints none;
      optimizer::Options unused;
      pipeline_.search.cut(rivals.back().model, none, unused);
    }
    return rivals;
  }

  bool may_write(const tensor::Model& model, std::string_view name,
                 const optimizer::Optimization& plain, Console& console) {
    const optimizer::Inspection inspection = inspect(plain.proposal().job(), model);
    const verify::CheckResult& check = inspection.check;
    if (inspection.failed() ||
        (plain.options().check && check.status != verify::CheckStatus::passed))
      console.note(fmt::format("{}: the check {}", name, describe(check)));
    differs_ |= inspection.failed() && !inspection.trips_the_runtime;
    return !inspection.failed();
  }

  void realize(Entry& entry, const optimizer::Optimization& plain, Console& console) {
    const std::string name = io::printable(entry.contender.name);
    console.progress(name);
    const std::optional<tensor::Model> model = entry.model();
    if (!model) {
      console.note(name + ": computing its weights overflows or underflows, so it is left out");
      return;
    }
    if (!folder_.empty() && !entry.file.empty() &&
        (entry.is_checked || may_write(*model, name, plain, console))) {
      const char* extension = io::has_extension(path_, ".onnxtxt") ? "onnxtxt" : "onnx";
      const std::string path = fmt::format("{}/{}.{}", folder_, entry.file, extension);
      for (const std::string& note : frontend::write_model(*model, path).notes) console.note(note);
    }
    if (!measure_) return;
    const cost::Context& context = plain.options().context;
    try {
      entry.contender.measured = runtime::latency_ratio(*context.runner, plain.input(), *model,
                                                        timed_on_, context.threads);
    } catch (const runtime::RunnerFailure&) {
      throw;
    } catch (const Error& error) {
      runtime::try_out(*context.runner, plain.input(), timed_on_, context.threads);
      console.note(fmt::format("{} cannot be timed: {}", name, error.what()));
    }
  }

  void write_report(const Comparison& comparison, const std::vector<Contender>& contenders) const {
    const optimizer::Optimization& plain = comparison.plain();
    io::write_file(
        report_,
        optimizer::html_report({
            .model_name = std::filesystem::path(path_).filename().string(),
            .optimization = &plain,
            .groups = tabulate_rules(plain),
            .comparison = &comparison,
            .contenders = contenders,
            .measured = comparison.seeded() == nullptr ? contenders.back().measured : std::nullopt,
        }));
  }

  std::string path_;
  std::vector<std::string> named_;
  std::string sample_;
  std::optional<std::int64_t> seed_, rounds_;
  std::vector<std::string> rivals_;
  bool measure_ = false;
  std::string folder_;
  std::string report_;
  PipelineOptions pipeline_;

  runtime::NamedTensors timed_on_;
  bool differs_ = false;
};

}  // namespace

std::unique_ptr<Command> compare_command() { return std::make_unique<Compare>(); }

}  // namespace onnxsat::cli
