#pragma once

// What the model goes on to do with a value, found from the outputs backwards.

#include <cstdint>
#include <span>

#include "rules/values/contents.h"

namespace onnxsat::rules {

// By default, that of a model's output.
struct Demand {
  enum Need : std::uint8_t {
    // It reaches a step, such as a Floor, so it must keep every bit.
    kBits = 1,
    // It reaches an edge, such as a root or a divisor, so its zeros and small values must stay.
    kZeros = 2,
    // It reaches a ranking or a comparison of two values, so equal elements must stay equal.
    kTies = 4,
    // It reaches a guard against NaN or infinity, so those must stay just where they are.
    kNonFinite = 8,
    // It reaches a Clip or the like, so an infinity must not become a NaN.
    kInfinities = 16,
    kEverything = 31,
  };

  unsigned needs = 0;
  // The most by which constant factors, divisors and normalizations magnify an error in it.
  double gain = 1;

  // The safe answer.
  static Demand everything() { return {kEverything, HUGE_VAL}; }
  [[nodiscard]] bool has(unsigned any_of_these) const { return (needs & any_of_these) != 0; }
  void add(const Demand& other);
};

// What a node without bodies asks of one operand, if so much is asked of its results.
Demand demand_on_operand(const tensor::Op& op, std::span<const Operand> operands,
                         std::size_t position, bool gives_floats, Demand on_results);

// Without the needs that such contents cannot meet in any case.
Demand within_reach(Demand demand, const Contents& contents);

}  // namespace onnxsat::rules
