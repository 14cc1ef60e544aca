#include "optimizer/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "egraph/clock.h"
#include "frontend/inner_sizes.h"
#include "optimizer/rule_set.h"
#include "runtime/fold.h"

namespace onnxsat::optimizer {
namespace {

using egraph::seconds_since;
using tensor::Alternatives;

// The default node limit. Real models saturate at a few e-nodes for each of their own.
constexpr std::int64_t kBaseNodes = 20000;
constexpr std::int64_t kNodesPerNode = 20;
// After this many selections with a damaged constant, the graph keeps its own form.
constexpr int kMostRetries = 8;

// The longest way out, from rank 6 to 2, takes about half as many.
constexpr std::size_t kMostForcedIterations = 40;
constexpr std::string_view kLowerRank = "lower_rank";

std::vector<const rules::Rule*> with_ways_out(const Options& options) {
  std::vector<const rules::Rule*> all = options.rules;
  for (const rules::Rule* rule : options.ways_out) {
    if (!std::ranges::contains(options.rules, rule)) all.push_back(rule);
  }
  return all;
}

void append(egraph::RunReport& total, const egraph::RunReport& run) {
  total.stop_reason = run.stop_reason;
  total.iterations.append_range(run.iterations);
  total.rules.resize(run.rules.size());
  for (std::size_t i = 0; i < run.rules.size(); ++i) {
    egraph::RuleReport& rule = total.rules[i];
    rule.name = run.rules[i].name;
    rule.matches += run.rules[i].matches;
    rule.applications += run.rules[i].applications;
    rule.nodes_added += run.rules[i].nodes_added;
    rule.seconds += run.rules[i].seconds;
  }
}

}  // namespace

bool is_expressible(const Alternatives& alternatives, const Alternatives::Way& way,
                    std::span<const tensor::Term> readable, const frontend::Dialect& dialect,
                    std::span<const tensor::Term> inner) {
  if (way.op == nullptr || way.op->definition == nullptr) return true;
  std::vector<tensor::TensorType> types;
  for (const std::uint32_t operand : way.operands)
    types.push_back(alternatives.values[operand].type);
  if (inner.empty()) return frontend::can_express(*way.op, types, readable, dialect);
  return frontend::can_express(*way.op, types, frontend::sizes_in_reach(types, readable, inner),
                               dialect);
}

std::int64_t constant_bytes(const tensor::Graph& graph) {
  std::int64_t total = 0;
  for (const tensor::Value& value : graph.values)
    total += value.data ? std::ssize(value.data->bytes()) : 0;
  for (const tensor::ValueId input : graph.inputs)
    total -= graph[input].data ? std::ssize(graph[input].data->bytes()) : 0;
  return total;
}

// Half of the room goes to the graph's own constant expressions at most, so that rules have some.
Search::Search(tensor::Graph graph, const tensor::Model& origin, const Options& options,
               std::int64_t spare_bytes, std::optional<rules::Surroundings> surroundings)
    : origin_(origin),
      options_(options),
      graph_(std::move(graph)),
      readable_sizes_(frontend::readable_sizes(graph_)),
      inner_sizes_(frontend::inner_sizes(graph_)),
      byte_budget_(constant_bytes(graph_) + spare_bytes),
      restriction_(is_restricted(origin, options)
                       ? std::make_optional<Restriction>(graph_, origin, options)
                       : std::nullopt),
      egraph_(graph_,
              restriction_ ? restriction_->plan_folding(spare_bytes / 2)
                           : runtime::plan_folding(graph_, spare_bytes / 2),
              options.record ? egraph::Recording::kOn : egraph::Recording::kOff,
              {std::move(surroundings), cost::thresholds_of(*options.context.profile),
               options.context.sizes}),
      rules_(restriction_ ? with_ways_out(options) : options.rules),
      saturator_(egraph_, rules_, options.oracle),
      node_limit_(options.limits.nodes.value_or(
          kBaseNodes + kNodesPerNode * static_cast<std::int64_t>(egraph_.engine().node_count()))) {}

std::optional<double> Search::seconds_left() const {
  return options_.limits.seconds.transform(
      [&](double limit) { return std::max(limit - seconds_since(start_), 0.0); });
}

// The user's limits on the search do not hold here, since there is no result without it. Rules that
// do not pay on the target are a last resort.
void Search::find_ways_out(bool is_last_resort) {
  const auto is_in_the_way = [&](rules::NodeId node) {
    return !restriction_.value().allows(egraph_, node);
  };
  const auto reads_one = [&](rules::NodeId node) {
    return std::ranges::any_of(egraph_.operands(node), [&](rules::ClassId operand) {
      return is_in_the_way(egraph_.engine().oldest_node(operand));
    });
  };
  std::set<const rules::Rule*> usable;
  for (const rules::Rule* rule : rules_) {
    if (rule != left_out_ && (is_last_resort || can_pay(*rule, options_))) usable.insert(rule);
  }
  const auto is_needed = [&](const rules::Rule& rule, rules::NodeId root) {
    if (rule.group == kLowerRank && !restriction_.value().wants_lower_rank(egraph_, root))
      return false;
    return is_in_the_way(root) || (rule.is_way_out && reads_one(root));
  };
  const std::size_t known = egraph_.engine().id_count();
  const auto ids = std::views::iota(std::size_t{0}, known);
  if (std::ranges::any_of(ids, [&](std::size_t id) { return is_in_the_way(rules::NodeId(id)); })) {
    saturator_.forbid([&](const rules::Rule& rule, rules::NodeId root) {
      return !usable.contains(&rule) || !is_needed(rule, root);
    });
    saturator_.keep_only([&](const rules::Replacement& replacement) {
      return std::ranges::any_of(replacement.matched, is_in_the_way) &&
             !restriction_.value().fuses_into_forbidden(replacement);
    });
    saturator_.start_over();
    const std::size_t iterations = report_.iterations.size();
    append(report_, saturator_.run({.max_nodes = egraph_.engine().node_count() + kBaseNodes +
                                                 kNodesPerNode * graph_.values.size(),
                                    .max_iterations = kMostForcedIterations}));
    forced_iterations_ += report_.iterations.size() - iterations;
    saturator_.keep_only(nullptr);
    saturator_.start_over();
  }
  forced_applications_ = saturator_.applications().size();
  forced_nodes_ = egraph_.engine().id_count();
  if (!options_.limits.nodes)
    node_limit_ += kNodesPerNode * static_cast<std::int64_t>(forced_nodes_ - known);
  std::set wanted(options_.rules.begin(), options_.rules.end());
  wanted.erase(left_out_);
  saturator_.forbid([this, wanted](const rules::Rule& rule, rules::NodeId root) {
    return !wanted.contains(&rule) || (veto_ && veto_(rule, root));
  });
}

void Search::saturate() {
  egraph::RunOptions run;
  run.max_nodes = node_limit_;
  // Only a rule that runs away has more matches than there is room for nodes.
  run.backoff = egraph::Backoff{.match_limit = run.max_nodes + 1};
  const auto iterations = static_cast<std::int64_t>(report_.iterations.size() - forced_iterations_);
  run.max_iterations = std::max<std::int64_t>(options_.limits.iterations - iterations, 0);
  // Extraction gets the rest.
  run.max_seconds = seconds_left().transform([](double left) { return left / 2; });
  run.on_iteration = [&](const egraph::IterationReport& iteration) {
    if (options_.progress)
      options_.progress(fmt::format("saturating: {} e-nodes", iteration.nodes));
    return true;
  };
  append(report_, saturator_.run(run));
}

bool Search::allows(std::uint32_t value, std::size_t position) const {
  const Alternatives& alternatives = snapshot_->alternatives();
  const Alternatives::Way& way = alternatives.values[value].ways[position];
  const auto is_damaged = [&](std::uint32_t operand) {
    return operand != Alternatives::kNoOperand && damaged_.contains(snapshot_->eclass(operand));
  };
  return std::ranges::none_of(way.operands, is_damaged) &&
         is_expressible(alternatives, way, readable_sizes_, options_.dialect, inner_sizes_);
}

cost::SelectOptions Search::select_options() const {
  return {.objective = options_.objective,
          .exact = options_.exact,
          .time_limit = seconds_left(),
          .byte_budget = byte_budget_,
          .allows = [this](std::uint32_t value, std::size_t way) { return allows(value, way); }};
}

rules::AllowedForms Search::allowed_forms() const {
  const auto is_allowed = [&](rules::NodeId node) {
    return restriction_.value().allows(egraph_, node) &&
           !damaged_.contains(egraph_.engine().class_of(node));
  };
  return {egraph_, is_allowed, forced_nodes_};
}

void Search::take_snapshot() {
  if (!restriction_) {
    snapshot_ = std::make_unique<rules::Snapshot>(egraph_);
    return;
  }
  const rules::AllowedForms forms = allowed_forms();
  if (!forms.reaches_outputs()) restriction_->fail(egraph_, forms);
  snapshot_ = std::make_unique<rules::Snapshot>(egraph_, &forms);
}

void Search::select() {
  if (options_.progress) options_.progress("extracting");
  take_snapshot();
  selection_ = cost::select(snapshot_->alternatives(), options_.context, select_options());
}

// Whether that added anything.
bool Search::merge_selected_siblings() {
  const std::uint64_t changes = egraph_.engine().change_count();
  std::vector<rules::NodeId> focus = snapshot_->nodes(selection_.choices);
  // The inside of a respelling is not the model's to merge.
  std::erase_if(focus, [&](rules::NodeId node) {
    return !egraph_.is_original(egraph_.engine().class_of(node));
  });
  saturator_.focus_on(focus);
  saturate();
  return egraph_.engine().change_count() != changes;
}

void Search::run() {
  saturator_.forbid(veto_);
  if (restriction_) find_ways_out(false);
  saturate();
  if (restriction_ && !allowed_forms().reaches_outputs()) {
    find_ways_out(true);
    saturate();
  }
  select();
  while (report_.stop_reason == egraph::StopReason::kSaturated && merge_selected_siblings())
    select();
}

bool Search::is_saturated() const {
  return report_.stop_reason == egraph::StopReason::kSaturated && !saturator_.reached_form_limit();
}

std::string_view Search::stop_reason() const {
  if (report_.stop_reason != egraph::StopReason::kSaturated) return to_string(report_.stop_reason);
  return is_saturated() ? "saturated" : "form limit";
}

void Search::select_again(std::int64_t excess_bytes) {
  if (excess_bytes > 0)
    byte_budget_ = std::min(byte_budget_, selection_.stored_bytes) - excess_bytes;
  select();
}

// From the inputs up. Where the newest forms make a cycle, one of its values takes an older form.
tensor::Choices Search::newest_choices() const {
  const auto& values = snapshot_->alternatives().values;
  tensor::Choices choices(values.size(), -1);
  const auto is_chosen = [&](std::uint32_t value) {
    return value == Alternatives::kNoOperand || choices[value] >= 0;
  };
  const auto choose = [&](std::uint32_t value, bool takes_older) {
    for (int way = static_cast<int>(values[value].ways.size()) - 1; way >= 0; --way) {
      const Alternatives::Way& form = values[value].ways[way];
      const bool is_ready = std::ranges::all_of(form.operands, is_chosen);
      if (!is_ready && !takes_older) return false;
      if (!is_ready || !(form.original || allows(value, way))) continue;
      choices[value] = way;
      return true;
    }
    return false;
  };
  const auto upwards =
      std::views::iota(0U, static_cast<std::uint32_t>(values.size())) | std::views::reverse;
  for (bool grew = true; grew;) {
    grew = false;
    for (const std::uint32_t value : upwards) grew |= !is_chosen(value) && choose(value, false);
    grew = grew || std::ranges::any_of(upwards, [&](std::uint32_t value) {
             return !is_chosen(value) && choose(value, true);
           });
  }
  return choices;
}

std::vector<cost::Selection> Search::several(std::size_t count) const {
  return cost::select_several(snapshot_->alternatives(), options_.context, count, select_options());
}

std::optional<tensor::Graph> Search::realize(const tensor::Choices& choices) {
  if (options_.progress) options_.progress("computing weights");
  rules::Extracted extracted = snapshot_->extract(choices, saturator_.applications());
  if (!frontend::reads_sizes_in_time(extracted.graph, options_.dialect)) {
    inner_sizes_.clear();
    return std::nullopt;
  }
  runtime::FoldReport folded =
      runtime::fold_constants(extracted.graph, extracted.constant, origin_);
  folded.damaged.append_range(folded.failed);
  bool sound = true;
  for (const tensor::ValueId value : folded.damaged) {
    // What the model's own constants give is what the runtime would have computed too.
    const rules::ClassId eclass = extracted.classes[tensor::index_of(value)];
    if (egraph_.is_original(eclass)) continue;
    damaged_.insert(eclass);
    sound = false;
  }
  return sound ? std::optional(std::move(extracted.graph)) : std::nullopt;
}

tensor::Graph Search::best() {
  for (int retry = 0; retry < kMostRetries; ++retry) {
    if (auto graph = realize(selection_.choices)) return std::move(*graph);
    select();
  }
  adopt(snapshot_->original_choices());
  return realize(selection_.choices).value_or(graph_);
}

}  // namespace onnxsat::optimizer
