#include "optimizer/compare/comparison.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <random>
#include <ranges>
#include <set>

#include "frontend/model_file.h"
#include "io/wording.h"
#include "optimizer/explain/signature.h"

namespace onnxsat::optimizer {
namespace {

// Clean up, canonicalize, fuse patterns, fold into weights, restructure, and suit the target.
constexpr auto kConventional = std::to_array<std::string_view>(
    {"identities", "casts", "masks", "fast_math", "shapes", "transposes", "affine", "fusion",
     "conv", "matmul", "concat", "pools", "less_work", "parallel", "kernels", "blocked_layout"});

constexpr std::int64_t kDefaultSample = 24;
constexpr std::int64_t kMostOrders = 40320;
// By default, no further order is drawn once Passes::work() is over this.
constexpr std::int64_t kDefaultWork = 1'600'000;
// Tuning one pipeline stops after this much.
constexpr std::int64_t kTuningWork = 500'000;
// Costs that differ by less are a tie.
constexpr double kTie = 1 + 1e-6;

// A saturation that stopped early cannot tell which groups would never match.
Order groups_that_match(const Optimization& optimization) {
  const egraph::RunReport& report = optimization.search().report();
  const bool saturated = optimization.search().is_saturated();
  const std::vector<const rules::Rule*>& rules = optimization.options().rules;
  Order groups;
  for (std::size_t i = 0; i < rules.size(); ++i) {
    if (saturated && (i >= report.rules.size() || report.rules[i].matches == 0)) continue;
    if (!std::ranges::contains(groups, rules[i]->group)) groups.push_back(rules[i]->group);
  }
  std::ranges::stable_sort(groups, {}, [](const std::string& group) {
    return std::ranges::find(kConventional, group) - kConventional.begin();
  });
  return groups;
}

bool has_at_most_so_many_orders(std::size_t groups, std::int64_t most) {
  double orders = 1;
  for (std::size_t i = 2; i <= groups; ++i) orders *= static_cast<double>(i);
  return orders <= static_cast<double>(most);
}

// The nodes of `graph` that are left when each is paired with a like one of `other`.
std::vector<Box> unmatched(const tensor::Graph& graph, const tensor::Graph& other) {
  std::map<std::uint64_t, int> partners;
  for (const tensor::Node& node : other.nodes) ++partners[signature(other, node)];
  std::vector<Box> left;
  for (const tensor::Node& node : graph.nodes) {
    const std::uint64_t kind = signature(graph, node);
    if (partners[kind]-- <= 0) left.push_back({.op = node.op.type, .signature = kind});
  }
  return left;
}

// std::shuffle differs between libraries.
void shuffle(Order& order, std::mt19937_64& random) {
  for (std::size_t left = order.size(); left > 1; --left)
    std::swap(order[left - 1], order[random() % left]);
}

}  // namespace

std::string_view to_string(OrderKind kind) {
  constexpr std::array<std::string_view, 4> kNames = {"conventional", "named", "sampled", "tuned"};
  return kNames[std::to_underlying(kind)];
}

std::string to_string(const Pipeline& pipeline) {
  Order names = pipeline.passes;
  for (std::size_t i = 0; i < names.size() && pipeline.policy == Policy::tuned; ++i)
    names[i] += fmt::format(" ({})", to_string(pipeline.policies[i]));
  return names.empty() ? "none, since no rule matches" : fmt::to_string(fmt::join(names, ", "));
}

void check_comparable(const CompareOptions& wanted, const Options& options) {
  if (options.objective != cost::Objective::latency)
    throw Error("--objective", "orders are compared by their modelled latency only");
  Order known;
  for (const rules::Rule* rule : options.rules) known.push_back(rule->group);
  for (const rules::Rule* rule : options.rules) known.push_back(rule->name);
  for (const Order& order : wanted.named) {
    for (const std::string& name : order) {
      if (std::ranges::contains(known, name)) continue;
      const std::string hint = io::did_you_mean(name, known);
      throw Error("--order",
                  fmt::format("'{}' is not a group or a rule in use{}", io::printable(name),
                              hint.empty() ? "; 'onnxsat rules' lists them" : hint));
    }
  }
}

Comparison::Comparison(const Optimization& plain, const CompareOptions& wanted)
    : plain_(&plain), passes_(std::make_unique<Passes>(plain)), groups_(groups_that_match(plain)) {
  if (wanted.all && !has_at_most_so_many_orders(groups_.size(), kMostOrders)) {
    throw Error("--orders", fmt::format("the {} groups that match have over {} orders; give the "
                                        "size of a sample, or --disable some groups",
                                        groups_.size(), kMostOrders));
  }
  run(groups_, OrderKind::conventional, wanted.rounds);
  for (const Order& order : wanted.named) run(order, OrderKind::named, wanted.rounds);
  run_sample(wanted);
  tune(Policy::always, wanted.rounds);
  tune(Policy::either, wanted.rounds);
}

void Comparison::run(const Order& order, OrderKind kind, int rounds) {
  ++order_count_;
  if (const auto& progress = plain_->options().progress)
    progress(fmt::format("running order {}", order_count_));
  for (const Policy policy : kPolicies) {
    const Passes::State result = passes_->run(order, policy, rounds);
    pipelines_.emplace_back(order, kind, policy, result, passes_->cost(result),
                            std::vector(order.size(), policy));
  }
}

void Comparison::run_sample(const CompareOptions& wanted) {
  const std::int64_t count = wanted.all ? kMostOrders : wanted.sample.value_or(kDefaultSample);
  const bool can_try_all =
      has_at_most_so_many_orders(groups_.size(), std::max<std::int64_t>(count, 1));
  std::mt19937_64 random(wanted.seed);
  std::set<Order> tried = {groups_};
  const auto has_tried_all = [&] {
    return has_at_most_so_many_orders(groups_.size(), std::ssize(tried));
  };
  Order order = groups_;
  while (can_try_all ? !has_tried_all() : std::ssize(tried) <= count) {
    if (!wanted.sample && !wanted.all && passes_->work() > kDefaultWork) break;
    shuffle(order, random);
    if (tried.insert(order).second) run(order, OrderKind::sampled, wanted.rounds);
  }
  tried_all_orders_ = has_tried_all();
}

// As its author would: takes the best pipeline of one policy, tries another policy for each pass in
// turn, and keeps what helps.
void Comparison::tune(Policy start, int rounds) {
  Pipeline tuned = std::ranges::min(pipelines_, {}, [&](const Pipeline& pipeline) {
    return std::pair(pipeline.policy != start, pipeline.cost);
  });
  tuned.kind = OrderKind::tuned;
  tuned.policy = Policy::tuned;
  const std::int64_t most_work = passes_->work() + kTuningWork;
  for (std::size_t i = 0; i < tuned.passes.size() && passes_->work() < most_work; ++i) {
    std::vector<Policy> policies = tuned.policies;
    policies[i] = start == Policy::always ? Policy::either : Policy::always;
    const Passes::State result = passes_->run(tuned.passes, policies, rounds);
    if (passes_->cost(result) * kTie >= tuned.cost) continue;
    tuned.policies = std::move(policies);
    tuned.result = result;
    tuned.cost = passes_->cost(result);
  }
  pipelines_.push_back(std::move(tuned));
}

void Comparison::seed() {
  auto start = saturation_loses() ? model(best()) : std::nullopt;
  if (!start) return;
  Options options = plain_->options();
  options.context = given_context(*plain_);
  // A check would compare it with the pipeline's result, and not with the input.
  options.check.reset();
  // What the pipeline has used of the room to grow is gone.
  const auto used = static_cast<double>(frontend::file_size(*start)) /
                    static_cast<double>(std::max<std::int64_t>(plain_->before().bytes, 1));
  options.max_growth = std::max(options.max_growth / used, 1.0);
  seeded_ = std::make_unique<Optimization>(optimize(std::move(*start), std::move(options)));
}

const Pipeline& Comparison::best() const {
  const double least = std::ranges::min_element(pipelines_, {}, &Pipeline::cost)->cost;
  return *std::ranges::find_if(
      pipelines_, [&](const Pipeline& pipeline) { return pipeline.cost <= least * (1 + 1e-12); });
}

bool Comparison::saturation_wins() const { return saturation_cost() * kTie < best().cost; }

bool Comparison::saturation_loses() const { return saturation_cost() > best().cost * kTie; }

std::vector<double> Comparison::costs(Policy policy) const {
  std::vector<double> found;
  for (const Pipeline& pipeline : pipelines_) {
    if (pipeline.policy == policy) found.push_back(pipeline.cost);
  }
  std::ranges::sort(found);
  return found;
}

std::string Comparison::verdict() const {
  std::string text = "Saturation ties with the best order";
  if (saturation_wins() || saturation_loses()) {
    text = fmt::format("Saturation's modelled cost is {:.3g}% {} the best order's",
                       100 * std::abs(saturation_cost() / best().cost - 1),
                       saturation_wins() ? "below" : "above");
  }
  if (!seeded_) return text + ".";
  return fmt::format(
      "{}, after starting from that order's result; alone it ended {:.3g}% above it.", text,
      100 * (plain_->after().estimate.total / best().cost - 1));
}

std::string Comparison::difference() const {
  if (!saturation_wins()) return "";
  const tensor::Graph ours = with_stand_ins(draft_of(saturation().search()));
  const tensor::Graph theirs = passes_->outline(best().result);
  return fmt::format("Where the best order has {}, saturation has {}.",
                     operators_in(unmatched(theirs, ours)), operators_in(unmatched(ours, theirs)));
}

// The pipeline made a change too if it has as many nodes of each kind that the change touches.
std::vector<Region> Comparison::further() const {
  if (!saturation_wins()) return {};
  Explanation explanation = explain(saturation());
  const tensor::Graph theirs = passes_->outline(best().result);
  const auto signatures = [](const std::vector<Box>& boxes) {
    return boxes | std::views::transform(&Box::signature) | std::ranges::to<std::set>();
  };
  const std::set<std::uint64_t> only_ours = signatures(unmatched(explanation.result, theirs));
  const std::set<std::uint64_t> only_theirs = signatures(unmatched(theirs, explanation.result));
  std::erase_if(explanation.regions, [&](const Region& region) {
    const auto is_new = [&](const Box& box) { return only_ours.contains(box.signature); };
    const auto is_gone = [&](const Box& box) { return only_theirs.contains(box.signature); };
    return std::ranges::none_of(region.after, is_new) &&
           std::ranges::none_of(region.before, is_gone);
  });
  return std::move(explanation.regions);
}

}  // namespace onnxsat::optimizer
