#pragma once

// What a value may hold on a machine, found from the inputs forwards.

#include <cstdint>
#include <optional>
#include <span>

#include "tensor/traits.h"

namespace onnxsat::rules {

// Whether a value's last bits mean anything.
enum class Grain : std::uint8_t {
  // They may: it can hold whole numbers, a mask, or data as the user gave it.
  exact,
  // Whatever is not 0 carries the rounding of a long sum, whose order is the runtime's choice.
  noisy,
  // It is noisy, and 0 only where all the terms of such a sum are.
  summed,
  // It is summed, with a learned bias, and so has no exact zeros either.
  generic,
};

// By default, the safe answer.
struct Contents {
  tensor::RealRange range;
  // No element but 0 has a smaller magnitude.
  double least = 0;
  bool may_be_zero = true;
  bool may_be_nan = true;
  bool may_be_infinite = true;
  // The model may make infinities on purpose, by a constant or a pole, and not only pass on those
  // of bad inputs.
  bool may_be_mask = true;
  bool constant = false;
  // A constant of many different, long numbers, as training gives.
  bool irregular = false;
  Grain grain = Grain::exact;

  [[nodiscard]] bool is_finite() const { return !may_be_nan && !may_be_infinite; }
};

// What the analyses know of a node's operand. An absent one has the element type `undefined`.
struct Operand {
  tensor::ElementType element = tensor::ElementType::undefined;
  Contents contents;
  // Equal for operands that are one and the same value.
  std::size_t identity = 0;
  // 0 if it is not known.
  std::size_t rank = 0;
};

Contents contents_of(const tensor::Tensor& data);
Contents contents_of_input(tensor::ElementType element);
// Of a node without bodies.
Contents contents_of_result(const tensor::Op& op, std::span<const Operand> operands,
                            tensor::ElementType result);
// Of a value that is one of the two.
Contents either_of(const Contents& a, const Contents& b);

// The most by which a node magnifies an error in an operand, away from its edge.
double gain_of(const tensor::Op& op, std::span<const Operand> operands, std::size_t position);
// The position of the operand at whose 0 this node has a pole or ends, if any.
std::optional<std::size_t> edge_of(const tensor::Op& op, std::span<const Operand> operands);
// Whether exact operands may give it an exact 0 that rests on all their bits: by terms that cancel,
// or as Log does at 1.
bool may_cancel_exactly(const tensor::Op& op, std::span<const Operand> operands);
// Whether it adds a constant so large that the sum loses half the data's digits, as a way to round.
bool rounds_by_adding(const tensor::Op& op, std::span<const Operand> operands);
// How far a value stays from 0.
double clearance_of(const Contents& contents);

}  // namespace onnxsat::rules
