#include "optimizer/restriction.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "frontend/inner_sizes.h"
#include "io/wording.h"
#include "optimizer/figures.h"
#include "optimizer/obstacles.h"
#include "runtime/fold.h"

namespace onnxsat::optimizer {
namespace {

// Of constants that are stored only since they may not be computed.
constexpr std::int64_t kMostForcedBytes = std::int64_t{1} << 30;
constexpr std::size_t kHighestDecomposedRank = 4;

}  // namespace

bool is_restricted(const tensor::Model& input, const Options& options) {
  const int opset = options.dialect.opset;
  return options.dialect.limits.any() || (opset != 0 && opset != opset_of(input));
}

Restriction::Restriction(const tensor::Graph& graph, const tensor::Model& input,
                         const Options& options)
    : graph_(graph),
      input_(input),
      limits_(options.dialect.limits),
      dialect_(options.dialect),
      own_dialect_{opset_of(input), true, options.dialect.missing_kernels},
      readable_sizes_(frontend::readable_sizes(graph)),
      inner_sizes_(frontend::inner_sizes(graph)) {
  dialect_.limits.max_rank.reset();
}

// A node of the source may read sizes from places that only lowering the whole graph finds.
std::string Restriction::refusal(const tensor::Op& op, std::span<const tensor::TensorType> operands,
                                 bool is_own) const {
  tensor::Terms sizes = frontend::sizes_in_reach(operands, readable_sizes_, inner_sizes_);
  if (is_own) sizes.append_range(inner_sizes_);
  std::string cause = frontend::why_not_expressible(op, operands, sizes, dialect_);
  if (is_own && !cause.empty() && !frontend::can_express(op, operands, sizes, own_dialect_))
    cause.clear();
  return cause;
}

bool Restriction::can_be_stored(const rules::Fact& fact) const {
  const auto fits = [&](const tensor::TensorType& part) {
    return part == tensor::TensorType{} || limits_.allows_rank(part);
  };
  return fact.parts.empty() ? limits_.allows_rank(fact.type)
                            : std::ranges::all_of(fact.parts, fits);
}

std::vector<bool> Restriction::plan_folding(std::int64_t spare_bytes) const {
  std::vector<bool> planned = runtime::plan_folding(graph_, spare_bytes);
  const std::vector<bool> possible =
      runtime::plan_folding(graph_, std::max(spare_bytes, kMostForcedBytes));
  const auto is_left_out = [&](tensor::ValueId id) {
    return id != tensor::kAbsent && possible[index_of(id)] && !planned[index_of(id)];
  };
  const auto is_too_high = [&](tensor::ValueId id) {
    return id != tensor::kAbsent && !limits_.allows_rank(graph_[id].type);
  };
  std::set<tensor::ValueId> needed;
  for (const tensor::Node& node : std::views::reverse(graph_.nodes)) {
    if (std::ranges::none_of(node.outputs, is_left_out)) continue;
    const bool must_be_stored =
        std::ranges::any_of(node.outputs,
                            [&](auto id) { return needed.contains(id) || is_too_high(id); }) ||
        std::ranges::any_of(node.inputs, is_too_high) ||
        !refusal(node.op, graph_.types_of(node.inputs), true).empty();
    if (!must_be_stored) continue;
    needed.insert_range(node.inputs);
    for (const tensor::ValueId id : node.outputs) {
      if (is_left_out(id)) planned[index_of(id)] = true;
    }
  }
  return planned;
}

bool Restriction::allows(const rules::TensorEGraph& egraph, rules::NodeId node) const {
  const rules::Fact& fact = egraph.fact(first_class(node));
  if (!can_be_stored(fact)) return false;
  const tensor::Op* op = egraph.op(node);
  if (fact.constant || op == nullptr) return true;
  verdicts_.resize(egraph.engine().id_count());
  std::optional<bool>& verdict = verdicts_[index(node)];
  if (verdict) return *verdict;
  std::vector<tensor::TensorType> operands;
  for (const rules::ClassId operand : egraph.operands(node)) {
    if (egraph.engine().node(founder(operand)).op == rules::TensorEGraph::kAbsent) continue;
    if (!can_be_stored(egraph.fact(operand))) return verdict.emplace(false);
    operands.push_back(egraph.fact(operand).type);
  }
  return verdict.emplace(refusal(*op, operands, egraph.is_original(node)).empty());
}

bool Restriction::wants_lower_rank(const rules::TensorEGraph& egraph, rules::NodeId node) const {
  const auto is_high = [&](rules::ClassId eclass) {
    const rules::Fact& fact = egraph.fact(eclass);
    return !can_be_stored(fact) ||
           (fact.type.shape && fact.type.shape->size() > kHighestDecomposedRank);
  };
  return is_high(first_class(node)) || std::ranges::any_of(egraph.operands(node), is_high);
}

bool Restriction::fuses_into_forbidden(const rules::Replacement& replacement) const {
  const tensor::Graph& form = replacement.graph;
  if (form.nodes.size() >= replacement.matched.size()) return false;
  // Reshapes and the like shrink a chain, and lead on from there.
  return std::ranges::any_of(form.nodes, [&](const tensor::Node& node) {
    return node.op.definition != nullptr && !node.op.definition->in_class("Movement") &&
           !refusal(node.op, form.types_of(node.inputs), false).empty();
  });
}

// "; the ways round it stop at Div, Reciprocal", or nothing.
std::string Restriction::lacking_operators(const rules::TensorEGraph& egraph,
                                           const rules::AllowedForms::Blocked& blocked) const {
  std::set<std::string> types;
  for (const rules::NodeId node : blocked.dead_ends) {
    const tensor::Op* op = egraph.op(node);
    if (op != nullptr && !limits_.allows(op->type, op->domain)) types.insert(op->type);
  }
  if (const tensor::Op* own = egraph.op(blocked.node)) types.erase(own->type);
  return types.empty() ? "" : fmt::format("; the ways round it stop at {}", fmt::join(types, ", "));
}

void Restriction::fail(const rules::TensorEGraph& egraph, rules::AllowedForms forms) const {
  std::vector<Obstacle> obstacles;
  const auto add = [&](Obstacle obstacle) {
    if (!std::ranges::contains(obstacles, obstacle)) obstacles.push_back(std::move(obstacle));
  };
  const auto fits = [&](rules::ClassId eclass) { return can_be_stored(egraph.fact(eclass)); };
  for (const rules::AllowedForms::Blocked& blocked : std::move(forms).obstacles(fits)) {
    const auto [node, value] = egraph.origin(blocked.node);
    if (node == nullptr) {
      add(obstacle_at(graph_[value]));
      continue;
    }
    const std::string cause = refusal(node->op, graph_.types_of(node->inputs), true);
    Obstacle obstacle = obstacle_at(graph_, static_cast<std::size_t>(node - graph_.nodes.data()),
                                    cause, input_.graph, limits_);
    if (!limits_.any()) {
      throw Error(node->name.empty() ? "" : fmt::format("node '{}'", io::printable(node->name)),
                  fmt::format("{} cannot be written in opset {}: {}", io::printable(node->op.type),
                              dialect_.opset, io::printable(cause)));
    }
    if (obstacle.cause.empty()) continue;
    obstacle.cause += lacking_operators(egraph, blocked);
    add(std::move(obstacle));
  }
  if (obstacles.empty())
    throw BeyondLimits("each form within the limits has a constant that overflows or underflows");
  throw BeyondLimits(std::move(obstacles));
}

}  // namespace onnxsat::optimizer
