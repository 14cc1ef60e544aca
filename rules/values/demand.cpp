#include "rules/values/demand.h"

#include <algorithm>
#include <utility>

namespace onnxsat::rules {
namespace {

using tensor::Effect;

// What keeps less than this away from an edge is an epsilon, and the edge may as well be reached.
constexpr double kNearEdge = 0x1p-9;
// A comparison with a number of this size is a test for infinity.
constexpr double kNearInfinity = 1e4;

Demand at_step(Demand demand) {
  demand.add({Demand::kBits | Demand::kZeros, HUGE_VAL});
  return demand;
}

Demand at_comparison(std::span<const Operand> operands, Demand demand) {
  const auto constant = std::ranges::find_if(
      operands, [](const Operand& operand) { return operand.contents.constant; });
  if (constant == operands.end()) {
    demand.needs |= Demand::kTies | Demand::kNonFinite;
  } else if (constant->contents.range.magnitude() >= kNearInfinity) {
    demand.needs |= Demand::kNonFinite;
  }
  return at_step(demand);
}

Demand at_edge(const Contents& operand, Effect effect, Demand demand) {
  const double clearance = clearance_of(operand);
  if (effect == Effect::normalizes) {
    demand.needs |= Demand::kZeros;
  } else if (clearance < kNearEdge) {
    demand.add({Demand::kZeros, HUGE_VAL});
  } else {
    demand.gain *= std::max(1 / clearance, 1.0);
  }
  return demand;
}

// No runtime promises the last bit of a long sum of long numbers, but each keeps a sum of zeros.
bool scrambles(Effect effect, std::span<const Operand> operands, std::size_t position) {
  if (effect != Effect::weighs || operands.size() < 2 || position > 1) return false;
  const Contents& other = operands[1 - position].contents;
  return other.irregular || other.grain != Grain::exact;
}

// A Clip, a Min or a Max: it selects between an element and bounds of the model's choosing.
bool clamps(const tensor::Op& op, std::span<const Operand> operands) {
  const tensor::Traits& traits = tensor::traits_of(op);
  return traits.effect == Effect::selects && traits.elementwise &&
         (operands.size() > 1 || !op.attributes.empty());
}

// A Sigmoid or the like of noisy data is exact only at 0 and at its bounds, whatever the last bits.
bool saturates(const tensor::Op& op, std::span<const Operand> operands) {
  return tensor::traits_of(op).effect == Effect::curves && operands.size() == 1 &&
         operands[0].contents.grain != Grain::exact &&
         contents_of_result(op, operands, operands[0].element).range.is_bounded();
}

// Rules that multiply by new zeros spread a NaN to the pixels around it, which a crop may have
// kept.
bool crops_an_image(const tensor::Op& op, const Operand& operand) {
  return operand.rank == 4 && (op.is("Slice") ? op.integer("axis") >= 2 : op.is_opaque("Slice"));
}

}  // namespace

void Demand::add(const Demand& other) {
  needs |= other.needs;
  gain = std::max(gain, other.gain);
}

Demand demand_on_operand(const tensor::Op& op, std::span<const Operand> operands,
                         std::size_t position, bool gives_floats, Demand on_results) {
  const tensor::Traits& traits = tensor::traits_of(op);
  const Effect effect = traits.effect;
  const Operand& operand = operands[position];
  if (is_integer(operand.element) || operand.element == tensor::ElementType::boolean) return {};
  if (effect == Effect::unknown) return Demand::everything();
  if (std::cmp_greater_equal(position, traits.data_operands)) return at_step(on_results);
  if (effect == Effect::ignores) return {};
  if (effect == Effect::tests) return {Demand::kNonFinite};
  if (effect == Effect::compares) return at_comparison(operands, on_results);

  Demand demand = on_results;
  if (effect == Effect::ranks) demand.needs |= Demand::kTies;
  if (effect == Effect::steps || effect == Effect::ranks || !gives_floats ||
      rounds_by_adding(op, operands)) {
    return at_step(demand);
  }
  if (effect == Effect::overwrites || crops_an_image(op, operand))
    demand.needs |= Demand::kNonFinite;
  // What is 0 nowhere does not get small because its operand does.
  if (traits.zeros == tensor::Zeros::nowhere && !demand.has(Demand::kBits))
    demand.needs &= ~Demand::kZeros;
  if (demand.has(Demand::kBits) && saturates(op, operands)) demand.needs &= ~Demand::kBits;
  if (clamps(op, operands)) demand.needs |= Demand::kInfinities;
  if (scrambles(effect, operands, position)) {
    // The infinities that an earlier sum spreads meet here with both signs, and are NaN already.
    demand.needs &= ~(Demand::kBits | Demand::kInfinities);
  } else if (demand.has(Demand::kZeros) && may_cancel_exactly(op, operands)) {
    demand.needs |= Demand::kBits;
  }
  const double gain = gain_of(op, operands, position);
  demand.gain *= std::max(gain, 1.0);
  // An error in what is divided by almost 0 counts as one in the divisor does.
  if (effect == Effect::divides && gain * kNearEdge > 1) demand.needs |= Demand::kZeros;
  return edge_of(op, operands) == position ? at_edge(operand.contents, effect, demand) : demand;
}

Demand within_reach(Demand demand, const Contents& contents) {
  if (contents.grain == Grain::generic)
    demand.needs &= demand.has(Demand::kTies) ? ~Demand::kZeros : ~(Demand::kZeros | Demand::kBits);
  return demand;
}

}  // namespace onnxsat::rules
