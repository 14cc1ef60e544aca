#include "egraph/runner.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>

#include "egraph/clock.h"

namespace onnxsat::egraph {
namespace {

// Reading the clock costs as much as a cheap application.
constexpr std::size_t kApplicationsPerClockReading = 32;

// value * 2^times, but small enough that adding to it cannot overflow.
std::size_t doubled(std::size_t value, std::size_t times) {
  constexpr std::size_t kCeiling = std::numeric_limits<std::size_t>::max() / 4;
  for (; times > 0 && value < kCeiling; --times) {
    value *= 2;
  }
  return std::min(value, kCeiling);
}

}  // namespace

class Runner::Run {
 public:
  Run(EGraph& graph, std::vector<Progress>& rules, const RunOptions& options)
      : graph_(graph), rules_(rules), options_(options), turns_(rules.size()) {
    for (const Progress& rule : rules) {
      report_.rules.push_back({.name = std::string(rule.rewrite->name())});
    }
  }

  RunReport finish() && {
    graph_.rebuild();
    while (!stop_) {
      if (report_.iterations.size() >= options_.max_iterations) {
        stop_ = StopReason::kIterationLimit;
      } else {
        iterate();
      }
    }
    report_.stop_reason = *stop_;
    return std::move(report_);
  }

 private:
  struct Turn {
    std::size_t banned_until = 0;
    std::optional<std::size_t> matches;  // None if the rule sits this iteration out.
  };

  void iterate() {
    iteration_ = {};
    const std::uint64_t changes_before = graph_.change_count();
    const Stamp searched_at = graph_.now();
    iteration_.search_seconds = for_each_rule([&](std::size_t rule) { search(rule); });
    iteration_.apply_seconds = for_each_rule([&](std::size_t rule) { apply(rule, searched_at); });
    const Clock::time_point rebuild_start = Clock::now();
    graph_.rebuild();
    iteration_.rebuild_seconds = seconds_since(rebuild_start);
    iteration_.nodes = graph_.node_count();
    iteration_.classes = graph_.class_count();
    report_.iterations.push_back(iteration_);

    if (!stop_ && graph_.change_count() == changes_before) {
      if (iteration_.banned_rules == 0) {
        stop_ = StopReason::kSaturated;
      }
      for (Turn& turn : turns_) {
        turn.banned_until = 0;
      }
    }
    if (options_.on_iteration && !options_.on_iteration(iteration_) && !stop_) {
      stop_ = StopReason::kCancelled;
    }
  }

  // Charges each rule its time, and returns the sum.
  template <typename Phase>
  double for_each_rule(const Phase& phase) {
    const Clock::time_point start = Clock::now();
    double elapsed = 0;
    for (std::size_t rule = 0; rule < rules_.size(); ++rule) {
      phase(rule);
      const double before = std::exchange(elapsed, seconds_since(start));
      report_.rules[rule].seconds += elapsed - before;
    }
    return elapsed;
  }

  void search(std::size_t rule) {
    Turn& turn = turns_[rule];
    RuleReport& totals = report_.rules[rule];
    turn.matches.reset();
    check_time();
    if (stop_) {
      return;
    }
    if (turn.banned_until > report_.iterations.size()) {
      ++iteration_.banned_rules;
      return;
    }
    SearchScope scope{.since = rules_[rule].applied_until};
    if (options_.backoff) {
      const std::size_t limit = std::max<std::size_t>(options_.backoff->match_limit, 1);
      scope.max_matches = doubled(limit, totals.bans) + 1;
    }
    const std::size_t matches = rules_[rule].rewrite->search(graph_, scope);
    if (options_.backoff && matches >= scope.max_matches) {
      turn.banned_until =
          report_.iterations.size() + 1 + doubled(options_.backoff->ban_length, totals.bans);
      ++totals.bans;
      ++iteration_.banned_rules;
      rules_[rule].rewrite->forget_matches();
      return;
    }
    turn.matches = matches;
    totals.matches += matches;
    iteration_.matches += matches;
  }

  void apply(std::size_t rule, Stamp searched_at) {
    const std::optional<std::size_t> matches = turns_[rule].matches;
    if (!matches) {
      return;
    }
    Rewrite& rewrite = *rules_[rule].rewrite;
    const std::size_t ids_before = graph_.id_count();
    std::size_t applications = 0;
    std::size_t match = 0;
    for (std::uint64_t changes = graph_.change_count(); match < *matches && may_apply(match);) {
      rewrite.apply(graph_, match++);
      const std::uint64_t changes_before = std::exchange(changes, graph_.change_count());
      applications += changes != changes_before ? 1 : 0;
    }
    if (match == *matches) {
      rules_[rule].applied_until = searched_at;
    }
    if (*matches > 0) {
      rewrite.forget_matches();
    }
    iteration_.applications += applications;
    report_.rules[rule].applications += applications;
    report_.rules[rule].nodes_added += graph_.id_count() - ids_before;
  }

  bool may_apply(std::size_t match) {
    if (match % kApplicationsPerClockReading == 0) {
      check_time();
    }
    if (!stop_ && graph_.node_count() >= options_.max_nodes) {
      stop_ = StopReason::kNodeLimit;
    }
    return !stop_;
  }

  void check_time() {
    if (!stop_ && options_.max_seconds && seconds_since(start_) >= *options_.max_seconds) {
      stop_ = StopReason::kTimeLimit;
    }
  }

  EGraph& graph_;
  std::vector<Progress>& rules_;
  const RunOptions& options_;
  std::vector<Turn> turns_;
  Clock::time_point start_ = Clock::now();
  IterationReport iteration_;
  RunReport report_;
  std::optional<StopReason> stop_;
};

RunReport Runner::run(const RunOptions& options) { return Run(*graph_, rules_, options).finish(); }

std::string_view to_string(StopReason reason) {
  switch (reason) {
    case StopReason::kSaturated:
      return "saturated";
    case StopReason::kNodeLimit:
      return "node limit";
    case StopReason::kIterationLimit:
      return "iteration limit";
    case StopReason::kTimeLimit:
      return "time limit";
    case StopReason::kCancelled:
      break;
  }
  return "cancelled";
}

}  // namespace onnxsat::egraph
