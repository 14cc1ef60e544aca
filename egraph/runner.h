#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "egraph/egraph.h"
#include "egraph/pattern.h"

namespace onnxsat::egraph {

// A rule as the runner sees it. An iteration searches with every rewrite, then applies every match.
class Rewrite {
 public:
  virtual ~Rewrite() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;

  // Finds matches in a rebuilt e-graph, keeps them, and returns how many. Every match from before
  // `scope.since` has been applied: pass `scope` to Matcher::search to skip those, or set `since`
  // to 0 if the rule looks beyond its pattern's places. Backoff throws away a search that reaches
  // `scope.max_matches`; one that stops early for that limit must return at least that many.
  virtual std::size_t search(const EGraph& graph, const SearchScope& scope) = 0;

  // Applies one match of the last search. Earlier applications may have merged its classes.
  virtual void apply(EGraph& graph, std::size_t match) = 0;

  // The matches of a search that found some are no longer needed.
  virtual void forget_matches() {}
};

// A rewrite with more than `match_limit` matches in one search sits out `ban_length` iterations,
// and both numbers double for it. No match is lost: bans are lifted before saturation is declared.
struct Backoff {
  std::size_t match_limit = 1000;
  std::size_t ban_length = 5;
};

struct IterationReport {
  std::size_t nodes = 0;  // These two are sizes after the iteration.
  std::size_t classes = 0;
  std::size_t matches = 0;
  std::size_t applications = 0;  // Those that changed the e-graph.
  std::size_t banned_rules = 0;
  double search_seconds = 0;
  double apply_seconds = 0;
  double rebuild_seconds = 0;
};

struct RuleReport {
  std::string name;
  std::size_t matches = 0;       // Without those that backoff threw away.
  std::size_t applications = 0;  // Those that changed the e-graph.
  std::size_t nodes_added = 0;
  std::size_t bans = 0;
  double seconds = 0;
};

enum class StopReason : std::uint8_t {
  kSaturated,
  kNodeLimit,
  kIterationLimit,
  kTimeLimit,
  kCancelled,
};

// "saturated", "node limit", and so on.
std::string_view to_string(StopReason reason);

struct RunOptions {
  std::size_t max_nodes = 1'000'000;  // Checked before each application.
  std::size_t max_iterations = 30;
  std::optional<double> max_seconds;  // Checked between searches and between applications.
  std::optional<Backoff> backoff;     // Without it, every rule runs in every iteration.
  // Called after each iteration, on a rebuilt e-graph. Returning false cancels the run.
  std::function<bool(const IterationReport&)> on_iteration;
};

struct RunReport {
  StopReason stop_reason = StopReason::kSaturated;
  std::vector<IterationReport> iterations;
  std::vector<RuleReport> rules;  // In the order they were added.
};

// Equality saturation on one e-graph. Between runs, add more rules or change the e-graph at will:
// each rule carries on from what it has seen.
class Runner {
 public:
  explicit Runner(EGraph& graph) : graph_(&graph) {}

  // The rewrite must outlive the runs.
  void add(Rewrite& rewrite) { rules_.push_back({.rewrite = &rewrite}); }

  // Reports on this run alone, and leaves the e-graph rebuilt.
  RunReport run(const RunOptions& options = {});

 private:
  class Run;
  struct Progress {
    Rewrite* rewrite = nullptr;
    Stamp applied_until = 0;
  };

  EGraph* graph_;
  std::vector<Progress> rules_;
};

}  // namespace onnxsat::egraph
