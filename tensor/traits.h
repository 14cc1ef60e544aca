#pragma once

// What an operator does on a machine, which its formula over the reals does not say. Each default
// is the safe answer, so an operator that says nothing, or has no entry, only holds rules back.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "tensor/op.h"

namespace onnxsat::tensor {

struct RealRange {
  double least = -HUGE_VAL;
  double greatest = HUGE_VAL;

  [[nodiscard]] double magnitude() const { return std::max(-least, greatest); }
  [[nodiscard]] bool is_bounded() const { return std::isfinite(magnitude()); }
  // How far it stays from 0.
  [[nodiscard]] double clearance() const { return std::max({least, -greatest, 0.0}); }
};

// How the result depends on the float operands.
enum class Effect : std::uint8_t {
  unknown,
  ignores,     // it reads sizes at most
  moves,       // each element is a copy of an operand's
  fills,       // or of the attribute `value`
  overwrites,  // it puts some elements in the place of others, such as masked or NaN ones
  selects,     // each is an operand's, its negation or a bound
  converts,    // to another type
  steps,       // a change in the last bit can change it by a whole step
  compares,
  ranks,  // it goes by the order of elements, so ties matter
  tests,  // for NaN or infinity
  adds,   // this and all below round
  multiplies,
  divides,
  weighs,      // sums of products of the first two operands, and the third as a bias
  normalizes,  // it divides by the first operand's spread, with an `epsilon`; then a scale and a
               // bias
  curves,      // any other continuous function
};

// Where a curve is 0.
enum class Zeros : std::uint8_t { anywhere, at_zero, nowhere };

// How the result's sizes come about, which tells whether ONNX's inference of them is a fact.
enum class Sizing : std::uint8_t {
  uncertain,
  plain,    // they are moved, dropped, multiplied, broadcast or given outright, and never rounded
  windows,  // a pool's, on which runtimes agree only under some attributes
};

// How the cost model counts the steps of a kernel that has no formula, or a misleading one.
enum class Work : std::uint8_t {
  as_defined,
  copy,
  convolution,
  transposed_convolution,
  product,
  recurrence,
  attention,
};

struct Traits {
  using Operands = std::span<const RealRange>;

  Effect effect = Effect::unknown;
  // The result's range, where that is known. It is unbounded at a pole and outside the domain.
  RealRange (*range)(const Op&, Operands) = nullptr;
  Zeros zeros = Zeros::anywhere;
  // The most by which it magnifies an error in the first operand, where the effect does not say.
  double (*gain)(const Op&, Operands) = nullptr;
  // The operand at whose 0 the function has a pole or ends, if any.
  int edge = -1;
  // The effect speaks of this many operands. Later ones steer the operator, and count as steps.
  int data_operands = INT32_MAX;
  // Each element depends on just the elements at its own place.
  bool elementwise = false;
  // The result may be far larger than the operands, and hold nothing new.
  bool repeats = false;
  // The result is the float side of a quantized kernel.
  bool dequantizes = false;
  Work work = Work::as_defined;
  // Read only where the operator is opaque.
  Sizing sizing = Sizing::uncertain;

  [[nodiscard]] bool rounds() const { return effect == Effect::unknown || effect >= Effect::adds; }
};

// Of any operator. For one that is not modelled, `range` and `gain` read no attributes.
const Traits& traits_of(const Op& op);

}  // namespace onnxsat::tensor
