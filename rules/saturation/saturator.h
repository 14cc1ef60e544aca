#pragma once

// Runs rules on a TensorEGraph, and keeps the record of what they did.

#include <deque>
#include <functional>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "egraph/runner.h"
#include "rules/saturation/guard_oracle.h"
#include "rules/saturation/site_finder.h"

namespace onnxsat::rules {

// One use of a rule that changed the e-graph. Its position is the engine's Reason for its merges.
struct Application {
  const Rule* rule;
  std::vector<NodeId> matched;
  // Each root of the left side, with the e-node of its new form.
  std::vector<std::pair<NodeId, NodeId>> results;
  // It added the e-nodes from `first_added` up to `end_added`.
  std::uint32_t first_added;
  std::uint32_t end_added;
};

// A match whose guard was not proved for every run-time size.
struct HeldBack {
  const Rule* rule;
  NodeId root;
  tensor::Term guard;
  GuardAnswer answer;
};

class Saturator {
 public:
  // Without an oracle, only guards that are plainly true hold. All must outlive this.
  Saturator(TensorEGraph& graph, std::span<const Rule* const> rules, GuardOracle* oracle = nullptr);
  Saturator(const Saturator&) = delete;
  Saturator& operator=(const Saturator&) = delete;
  ~Saturator();

  // May be called again, and carries on.
  egraph::RunReport run(const egraph::RunOptions& options);
  // The next run looks at every match again, such as those that a veto has kept back.
  void start_over();
  // Which e-nodes count as siblings from now on; at first, those of the source.
  void focus_on(std::span<const NodeId> nodes);
  // From now on, a rule is not applied where this is true of it and a root of its left side.
  using Veto = std::function<bool(const Rule& rule, NodeId root)>;
  void forbid(Veto veto) { veto_ = std::move(veto); }

  // From now on, only right sides of which this is true are added.
  using Filter = std::function<bool(const Replacement&)>;
  void keep_only(Filter filter) { filter_ = std::move(filter); }

  // The two halves of an iteration, for a caller that applies rules one match at a time.
  // `find` gives what the rule at `position` would add now; `apply` adds one, if it is still new.
  std::vector<Replacement> find(std::size_t position, egraph::Stamp since = 0);
  void apply(std::size_t position, const Replacement& replacement);

  [[nodiscard]] const std::vector<Application>& applications() const { return applications_; }
  [[nodiscard]] const std::vector<HeldBack>& held_back() const { return held_back_; }
  // Whether some e-class was too full for a new form. The others went on growing.
  [[nodiscard]] bool reached_form_limit() const { return crowded_; }

 private:
  class Rewrite;

  std::vector<Replacement> try_at(const Rule& rule, const Variant& variant, const Site& site);
  const GuardAnswer& decide(tensor::Term guard);
  [[nodiscard]] bool is_forbidden(const Rule& rule, const Variant& variant, const Site& site) const;
  bool is_crowded(const Replacement& replacement);

  TensorEGraph& graph_;
  GuardOracle* oracle_;
  std::vector<std::unique_ptr<Rewrite>> rewrites_;
  egraph::Runner runner_;
  std::vector<bool> focus_;
  Veto veto_;
  Filter filter_;
  bool crowded_ = false;
  std::vector<Application> applications_;
  std::vector<HeldBack> held_back_;
  std::set<std::pair<const Rule*, NodeId>> held_roots_;
  std::unordered_map<tensor::Term, GuardAnswer> answers_;
  // For each sample of sizes, whether the source is valid there; found when first needed.
  std::vector<bool> valid_samples_;
};

}  // namespace onnxsat::rules
