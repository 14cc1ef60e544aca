#include "rules/saturation/rounding.h"

#include <algorithm>
#include <ranges>

namespace onnxsat::rules {

// If no element is rounded twice on either side, and the right side has no new kind of rounding,
// then equal results over the reals are rounded alike.
bool rounds_alike(const Variant& left, const tensor::Graph& right) {
  std::vector<int> roundings(right.values.size());
  // A long sum at another rank may be another kernel's, with another order of its terms.
  const auto kind_of = [&](const tensor::Operator* definition, std::size_t result) {
    const bool has_kernels = definition->traits.effect == tensor::Effect::weighs;
    return std::pair(definition, has_kernels ? right.values[result].type.shape.value().size() : 0);
  };
  std::vector<std::pair<const tensor::Operator*, std::size_t>> rounding;
  for (std::size_t i = 0; i < left.steps.size(); ++i) {
    const Step& step = left.steps[i];
    for (const std::size_t operand : step.operands)
      roundings[i] = std::max(roundings[i], roundings[operand]);
    // A runtime may compute a run of nodes in float32, and round wherever another node ends the
    // run.
    const tensor::ElementType element = right.values[i].type.element;
    if (is_float(element) && bits_of(element) == 16) return false;
    if (step.definition == nullptr || !step.definition->traits.rounds() ||
        !is_float(right.values[i].type.element)) {
      continue;
    }
    if (++roundings[i] > 1) return false;
    rounding.push_back(kind_of(step.definition, i));
  }
  for (const tensor::Node& node : right.nodes) {
    int& count = roundings[index_of(node.outputs[0])];
    for (const tensor::ValueId input : node.inputs)
      count = std::max(count, roundings[index_of(input)]);
    if (!traits_of(node.op).rounds() || !is_float(right[node.outputs[0]].type.element)) continue;
    if (++count > 1 ||
        !std::ranges::contains(rounding, kind_of(node.op.definition, index_of(node.outputs[0]))))
      return false;
  }
  return true;
}

bool may_show_wrapping(const Variant& left, const tensor::Graph& right) {
  using enum tensor::Effect;
  bool wraps = false;
  bool shows = false;
  const auto note = [&](const tensor::Traits& traits, std::size_t operand) {
    if (!is_integer(right.values[operand].type.element)) return;
    const bool is_ring =
        traits.effect == adds || traits.effect == multiplies || traits.effect == weighs;
    wraps |= is_ring;
    shows |= !is_ring && traits.effect > overwrites;
  };
  for (const Step& step : left.steps) {
    if (!step.operands.empty()) note(step.definition->traits, step.operands[0]);
  }
  for (const tensor::Node& node : right.nodes) {
    if (!node.inputs.empty()) note(traits_of(node.op), index_of(node.inputs[0]));
  }
  return wraps && shows;
}

bool needs_its_bits(const TensorEGraph& graph, NodeId node) {
  const Demand& demand = graph.fact(first_class(node)).demand;
  if (!demand.has(Demand::kBits | Demand::kZeros)) return false;
  const tensor::Op& op = *graph.op(node);
  const std::vector<Operand> operands = graph.describe(graph.operands(node));
  // No runtime promises the last bit of a blend of learned weights, such as a resized table.
  if (traits_of(op).effect == tensor::Effect::adds && operands.size() == 1 &&
      operands[0].contents.constant && operands[0].contents.irregular) {
    return false;
  }
  return demand.has(Demand::kBits) || may_cancel_exactly(op, operands);
}

std::vector<bool> replaced_steps(const Variant& left, const tensor::Graph& right) {
  const auto readers = consumers(right);
  std::vector<bool> replaced(left.steps.size());
  for (const std::size_t root : left.roots) replaced[root] = true;
  for (std::size_t i = left.steps.size(); i-- > 0;) {
    if (!replaced[i]) continue;
    for (const std::size_t operand : left.steps[i].operands) {
      if (left.steps[operand].definition != nullptr && readers[operand].empty())
        replaced[operand] = true;
    }
  }
  return replaced;
}

bool hand_down_demands(TensorEGraph& graph, const Replacement& replacement,
                       std::span<const ClassId> classes, std::size_t first_new) {
  const tensor::Graph& right = replacement.graph;
  const auto roots = replacement.results | std::views::take(right.outputs.size());
  std::vector<Demand> demands(classes.size());
  for (const auto& [root, value] : roots) {
    const Demand& on_root = graph.fact(first_class(root)).demand;
    // The right side may be a value of the model's own, with readers of its own.
    const Demand& on_result = graph.fact(classes[index_of(value)]).demand;
    if (on_result.has(replacement.forgoes & ~on_root.needs)) return false;
    demands[index_of(value)].add(on_root);
  }
  // A divisor or a Where that only the right side has is no demand of the model's.
  unsigned models_needs = 0;
  for (const NodeId step : replacement.site)
    models_needs |= graph.fact(first_class(step)).demand.needs;
  for (const tensor::Node& node : std::views::reverse(right.nodes)) {
    const std::size_t result = index_of(node.outputs[0]);
    if (graph.fact(classes[result]).constant) continue;
    demands[result].needs &= models_needs;
    if (index(classes[result]) >= first_new) {
      graph.ask_of_new(classes[result], demands[result]);
    } else {
      graph.ask(classes[result], demands[result]);
    }
    std::vector<ClassId> inputs;
    for (const tensor::ValueId input : node.inputs) inputs.push_back(classes[index_of(input)]);
    const std::vector<Operand> operands = graph.describe(inputs);
    const Fact& fact = graph.fact(classes[result]);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      demands[index_of(node.inputs[i])].add(
          demand_on_operand(node.op, operands, i, is_float(fact.type.element),
                            within_reach(demands[result], fact.contents)));
    }
  }
  // A form that is reached through another forgoes what that one does.
  unsigned forgone = replacement.forgoes;
  for (const NodeId node : replacement.matched) forgone |= graph.fact(first_class(node)).forgone;
  for (const auto& [root, value] : roots) graph.forgo(first_class(root), forgone);
  return true;
}

}  // namespace onnxsat::rules
