#pragma once

// The search for the cheapest form of one graph: saturate, select, and make a Graph of it.

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "optimizer/options.h"
#include "optimizer/restriction.h"
#include "rules/saturation/snapshot.h"

namespace onnxsat::optimizer {

class Search {
 public:
  // `graph` is in normal form, and `origin` is its model as frontend::lower wants it. The result's
  // constants may take `spare_bytes` more than the graph's. A body has `surroundings`. `origin` and
  // `options` must outlive this.
  Search(tensor::Graph graph, const tensor::Model& origin, const Options& options,
         std::int64_t spare_bytes, std::optional<rules::Surroundings> surroundings = std::nullopt);

  // Before run(). It does not keep back the ways out.
  void forbid(rules::Saturator::Veto veto) { veto_ = std::move(veto); }
  // The same for one way out.
  void leave_out(const rules::Rule* way_out) { left_out_ = way_out; }
  // Saturates and selects. Siblings are merged as the graph has them, and again as the selection
  // has them until nothing changes, since folding or a merge may be what makes them alike.
  // Throws BeyondLimits if no form may be written.
  void run();
  // Selects again, without the constants found damaged and with that much less room for the others.
  void select_again(std::int64_t excess_bytes);

  // The selection with its constants computed. If that damages one, selects again without it.
  tensor::Graph best();
  // The same for any choices of the current snapshot, or nothing if a constant is damaged.
  std::optional<tensor::Graph> realize(const tensor::Choices& choices);
  // Up to `count` distinct selections, the best first.
  [[nodiscard]] std::vector<cost::Selection> several(std::size_t count) const;
  // The newest form of every value, whatever it costs.
  [[nodiscard]] tensor::Choices newest_choices() const;
  // Makes other choices of the current snapshot the selection.
  void adopt(tensor::Choices choices) { selection_.choices = std::move(choices); }

  [[nodiscard]] const rules::TensorEGraph& egraph() const { return egraph_; }
  // In the order of the report.
  [[nodiscard]] const std::vector<const rules::Rule*>& rules() const { return rules_; }
  // How many of the saturator's first applications were made at nodes that may not be written.
  [[nodiscard]] std::size_t forced_applications() const { return forced_applications_; }
  [[nodiscard]] const rules::Saturator& saturator() const { return saturator_; }
  [[nodiscard]] const rules::Snapshot& snapshot() const { return *snapshot_; }
  [[nodiscard]] const cost::Selection& selection() const { return selection_; }
  [[nodiscard]] cost::SelectOptions select_options() const;
  // Of all saturation so far.
  [[nodiscard]] const egraph::RunReport& report() const { return report_; }
  // Whether no limit kept a form out.
  [[nodiscard]] bool is_saturated() const;
  // "saturated", "node limit", "form limit", and so on.
  [[nodiscard]] std::string_view stop_reason() const;

 private:
  void find_ways_out(bool is_last_resort);
  [[nodiscard]] rules::AllowedForms allowed_forms() const;
  void saturate();
  void take_snapshot();
  void select();
  bool merge_selected_siblings();
  [[nodiscard]] bool allows(std::uint32_t value, std::size_t way) const;
  [[nodiscard]] std::optional<double> seconds_left() const;

  const tensor::Model& origin_;
  const Options& options_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  tensor::Graph graph_;
  tensor::Terms readable_sizes_;
  // Emptied once a selection has needed one too early.
  tensor::Terms inner_sizes_;
  std::int64_t byte_budget_;
  std::optional<Restriction> restriction_;
  rules::TensorEGraph egraph_;
  std::vector<const rules::Rule*> rules_;
  rules::Saturator saturator_;
  rules::Saturator::Veto veto_;
  const rules::Rule* left_out_ = nullptr;
  // What find_ways_out() came to.
  std::size_t forced_applications_ = 0, forced_nodes_ = 0, forced_iterations_ = 0;
  std::int64_t node_limit_;
  std::unique_ptr<rules::Snapshot> snapshot_;
  cost::Selection selection_;
  egraph::RunReport report_;
  std::set<rules::ClassId> damaged_;
};

// Whether the dialect can write that way, in a graph with those readable and inner sizes.
bool is_expressible(const tensor::Alternatives& alternatives, const tensor::Alternatives::Way& way,
                    std::span<const tensor::Term> readable, const frontend::Dialect& dialect,
                    std::span<const tensor::Term> inner = {});

// The bytes of a graph's own constants, without those of its bodies.
std::int64_t constant_bytes(const tensor::Graph& graph);

}  // namespace onnxsat::optimizer
