#include <fmt/format.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/input_options.h"
#include "cli/option_text.h"
#include "cli/target_options.h"
#include "discovery/rule_file.h"
#include "egraph/clock.h"
#include "frontend/model_file.h"
#include "io/destination.h"
#include "io/file.h"
#include "io/file_guard.h"
#include "io/wording.h"
#include "optimizer/rule_set.h"
#include "verify/proof/rule_proof.h"
#include "verify/smt/guard_solver.h"

namespace onnxsat::cli {
namespace {

// While one exists, a first Ctrl-C only asks the work to end. A second ends the process.
class CaughtInterrupt {
 public:
  CaughtInterrupt() {
    struct sigaction action{};
    action.sa_handler = [](int) { came = true; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, &previous_);
  }
  CaughtInterrupt(const CaughtInterrupt&) = delete;
  CaughtInterrupt& operator=(const CaughtInterrupt&) = delete;
  ~CaughtInterrupt() { sigaction(SIGINT, &previous_, nullptr); }

  static inline std::atomic<bool> came = false;

 private:
  struct sigaction previous_{};
};

// Throws Error if somebody else wrote that content.
bool has_content(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  // This look does not make it an input.
  const io::FileGuard aside;
  const std::string text = io::read_text(path);
  if (text.empty() || text.contains(discovery::kRuleFileMark)) return !text.empty();
  throw Error(path, "discover did not write this file, and would replace it; name another");
}

class Discover : public Command {
 public:
  void declare(Parser& parser) override {
    parser.arguments("FILE", paths_, "The models to search, and then the .rules file to write");
    inputs_.declare(parser);
    target_.declare(parser);
    parser.section("Known rules, which are not found again");
    parser.texts("--rules", "FILE", rule_files_, "Add these rules, which are proved first");
    parser.texts("--disable", "GROUP", switches_.disable, "Leave out a group, a rule, or all");
    parser.texts("--enable", "GROUP", switches_.enable, "Use a group or a rule, even if disabled");
    parser.flag("--fast-math", switches_.fast_math, "Use those that hide a NaN or an infinity");
    parser.section("The search (reaching a limit keeps what was found)");
    parser.number("--effort", "FACTOR", 0.01, effort_, "Multiplies the work allowed (default 1)");
    parser.number("--time-limit", "SECONDS", 0, time_limit_, "For all models (default none)");
    parser.count("--seed", 0, seed_, "Of the data on which forms are compared (default 0)");
    parser.count("--jobs", 1, jobs_,
                 "How many regions to search at once; default one for each core");
  }

  ExitCode run(Console& console) override {
    start_ = std::chrono::steady_clock::now();
    std::vector<Subject> subjects = read_subjects(console);
    discovery::Discovery search(settings(console));
    search_ = &search;
    const CaughtInterrupt interrupt;
    Json models = Json::array();
    for (std::size_t i = 0; i < subjects.size(); ++i) {
      // Each model gets an even share of the time that is left.
      const double used = egraph::seconds_since(start_);
      const auto share = [&](double limit) {
        return used + (limit - used) / static_cast<double>(subjects.size() - i);
      };
      deadline_ = time_limit_.transform(share);
      models.push_back(search_model(std::move(subjects[i]), console));
    }
    if (search.findings().empty() && holds_earlier_finds_) {
      console.note(io::printable(paths_.back()) + " keeps what it held, since nothing was found");
    } else {
      write_rules();
    }
    show(models, console);
    return kDone;
  }

 private:
  struct Subject {
    std::string path;
    tensor::Model model;
    optimizer::Options options;
  };

  // All input is read before the search, so that a mistake in it does not come after minutes.
  std::vector<Subject> read_subjects(Console& console) {
    if (paths_.size() < 2 || !io::has_extension(paths_.back(), ".rules")) {
      throw Error(paths_.empty() ? "discover" : paths_.back(),
                  "give one or more models, and then the file to write, which ends in .rules");
    }
    io::check_writable(paths_.back());
    holds_earlier_finds_ = has_content(paths_.back());
    const optimizer::Options known = known_rules(console);
    std::vector<Subject> subjects;
    for (const std::string& path : std::span(paths_).first(paths_.size() - 1)) {
      Subject subject{path, frontend::read_model(path), known};
      verify::InputHints hints = inputs_.hints(subject.model.graph);
      if (paths_.size() > 2) hints = verify::applicable_hints(subject.model.graph, hints);
      const optimizer::TypicalRun run = optimizer::typical_run(subject.model, hints);
      subject.options.context = target_.context(run, console);
      subject.options.inputs = run.inputs;
      subject.options.check = {.fast_math = switches_.fast_math};
      subject.options.check->hints = hints;
      for (const runtime::NamedTensors& sample : hints.further_inputs) {
        subject.options.further_runs.push_back(
            optimizer::typical_run(subject.model, {.inputs = sample}));
      }
      target_name_ = name_of(*subject.options.context.profile);
      subjects.push_back(std::move(subject));
    }
    // It is written anew after each rule.
    io::FileGuard::allow_replacing(paths_.back());
    return subjects;
  }

  optimizer::Options known_rules(Console& console) {
    for (const std::string& path : rule_files_) {
      std::vector<rules::Rule> read = rules::read_rules(path);
      console.progress("proving " + io::printable(path));
      verify::require_proved(read);
      std::ranges::move(read, std::back_inserter(own_rules_));
    }
    switches_.enable = split_at_commas(switches_.enable);
    switches_.disable = split_at_commas(switches_.disable);
    return {.rules = optimizer::select_rules(switches_, own_rules_),
            .enabled = switches_.enable,
            .oracle = &oracle_};
  }

  discovery::Settings settings(Console& console) {
    constexpr double kMostEffort = 1e6;
    constexpr std::int64_t kMostJobs = 256;
    return {.seed = static_cast<std::uint64_t>(seed_.value_or(0)),
            .effort = std::min(effort_.value_or(1), kMostEffort),
            .threads = static_cast<int>(std::min(jobs_.value_or(0), kMostJobs)),
            .should_stop =
                [this] {
                  return CaughtInterrupt::came ||
                         (deadline_ && egraph::seconds_since(start_) >= *deadline_);
                },
            .progress = [&console](const std::string& stage) { console.progress(stage); },
            .on_finding =
                [this, &console] {
                  if (!io::is_stream(paths_.back())) write_rules();
                  const discovery::Finding& finding = search_->findings().back();
                  console.summarize(fmt::format("{}: saves {} (modelled)\n  {}", finding.name,
                                                microseconds(finding.saves), finding.equation));
                }};
  }

  void write_rules() const {
    io::write_file(paths_.back(), discovery::rule_file(search_->findings(), target_name_));
  }

  Json search_model(Subject subject, Console& console) {
    const std::string name = std::filesystem::path(subject.path).filename();
    const discovery::Outcome outcome =
        search_->search(name, std::move(subject.model), std::move(subject.options));
    const char* stop_reason = "done";
    if (outcome.stopped) stop_reason = CaughtInterrupt::came ? "interrupted" : "time limit";
    Json entry = {{"model", subject.path},
                  {"stop_reason", stop_reason},
                  {"regions", outcome.regions},
                  {"forms_tried", outcome.forms_tried},
                  {"rejected", Json::array()}};
    for (const discovery::Rejection& rejection : outcome.rejections)
      entry["rejected"].push_back({{"equation", rejection.equation}, {"reason", rejection.reason}});
    if (outcome.stopped)
      console.note(
          fmt::format("{}: the search was cut short ({})", io::printable(name), stop_reason));
    if (outcome.cost_before == 0) return entry;
    entry["cost"] = {{"before", outcome.cost_before}, {"after", outcome.cost_after}};
    console.summarize(fmt::format(
        "{}: modelled cost {} with the known rules, {} with the new ones; {} forms tried in {} "
        "regions",
        io::printable(name), microseconds(outcome.cost_before), microseconds(outcome.cost_after),
        outcome.forms_tried, outcome.regions));
    return entry;
  }

  void show(const Json& models, Console& console) const {
    Json found = Json::array();
    for (const discovery::Finding& finding : search_->findings()) {
      found.push_back({{"name", finding.name},
                       {"saves", finding.saves},
                       {"equation", finding.equation},
                       {"model", finding.model},
                       {"fast_math", finding.fast_math}});
      if (finding.fast_math) {
        console.note(fmt::format("'{}' may hide a NaN or an infinity; optimize needs --fast-math",
                                 finding.name));
      }
    }
    console.summarize(fmt::format("{} proved rule{} in {}", found.size(),
                                  found.size() == 1 ? "" : "s", io::printable(paths_.back())));
    console.write_json({{"rules", found}, {"models", models}});
  }

  std::vector<std::string> paths_;
  bool holds_earlier_finds_ = false;
  InputOptions inputs_;
  TargetOptions target_;
  optimizer::RuleSwitches switches_;
  std::vector<std::string> rule_files_;
  std::optional<double> effort_, time_limit_;
  std::optional<std::int64_t> seed_, jobs_;

  std::vector<rules::Rule> own_rules_;
  verify::GuardSolver oracle_;
  std::string target_name_;
  discovery::Discovery* search_ = nullptr;
  std::chrono::steady_clock::time_point start_;
  // Of the model at hand, in seconds from the start.
  std::optional<double> deadline_;
};

}  // namespace

std::unique_ptr<Command> discover_command() { return std::make_unique<Discover>(); }

}  // namespace onnxsat::cli
