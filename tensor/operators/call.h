#pragma once

// What an operator's definition is written with.

#include <span>
#include <vector>

#include "tensor/operator.h"

namespace onnxsat::tensor {

// Thrown to leave a definition that cannot go on, such as one whose operand has the wrong rank.
struct NeverValid {};

// One use of an operator: its attributes and operands, and the conditions found so far.
class Call {
 public:
  Call(const Op& called, std::span<const SymbolicTensor> given, Meaning& meaning)
      : op(called), operands(given), meaning_(meaning) {}

  const SymbolicTensor& operator[](std::size_t position) const { return operands[position]; }
  [[nodiscard]] int axis() const { return static_cast<int>(op.integer("axis")); }

  // Leaves the definition if the condition is plainly false.
  void require(Term holds, const char* complaint, Terms details = {});
  void require(bool holds, const char* complaint, Terms details = {});
  void require_everywhere(Shape extents, SymbolicTensor::Formula holds, const char* complaint);
  void require_floats();
  void require_numbers();
  // That an operand has one entry for each of `channels`.
  void require_per_channel(std::size_t position, Term channels);
  // That `from` broadcasts to `to`, one way.
  void require_stretches(const Shape& from, const Shape& to);
  // The shape to which two broadcast, requiring that they do.
  Shape broadcast_shapes(const Shape& a, const Shape& b);

  const Op& op;
  std::span<const SymbolicTensor> operands;

 private:
  Meaning& meaning_;
};

// Where an operand of `shape` is read for an index into the `result` that it broadcasts to.
Index broadcast_index(const Shape& shape, const Shape& result, const Index& index);
// The list with one entry replaced.
Terms with(Terms list, int position, Term entry);
// The entries from `begin` up to `end`, or to the last.
Terms part(const Terms& list, int begin, int end = -1);
Terms joined(Terms front, const Terms& back);
// Whether 0 <= position < size.
Term within(Term position, Term size);
// A function of the reals, such as "exp".
Term function(std::string_view name, Term x);
// Whether it is integer arithmetic that reads no element.
bool speaks_of_sizes_alone(Term term);
// A position that counts from the end if it is negative.
Term from_start(Term position, Term length);
// Unlike less(), this is false for a NaN.
Term below(Term a, Term b);
Term round_to_even(Term x);
// A result whose element depends on one element of each operand, after broadcasting.
using Combine = std::function<Term(const Op&, const Terms&)>;
SymbolicTensor pointwise(Call& call, ElementType element, const Combine& combine);
// The last of `count` updates that lands on an element, or else its old value.
Term last_update(Term count, const SymbolicTensor::Formula& lands,
                 const SymbolicTensor::Formula& update, Term old);
// What an element becomes, given which of `count` updates land on it.
Term after_updates(const std::string& reduction, Term count, const SymbolicTensor::Formula& lands,
                   const SymbolicTensor::Formula& update, Term old);
// A ScatterElements. `reduction` is none, add, max or min.
SymbolicTensor scattered_along_axis(Call& call, const std::string& reduction);
// A float attribute's default, rounded as ONNX stores it.
AttributeSpec real_attribute(std::string name, float fallback);

// For Traits::range. The last two go by the first operand.
RealRange anything(const Op& op, Traits::Operands operands);
RealRange not_negative(const Op& op, Traits::Operands operands);
RealRange zero_to_one(const Op& op, Traits::Operands operands);
RealRange within_operands(const Op& op, Traits::Operands operands);
RealRange keeps_sign(const Op& op, Traits::Operands operands);

using Table = std::vector<Operator>;
void add_elementwise_operators(Table& table);
void add_movement_operators(Table& table);
void add_linear_operators(Table& table);
void add_window_operators(Table& table);
void add_image_operators(Table& table);
void add_normalizing_operators(Table& table);
void add_scatter_operators(Table& table);
void add_attention_operators(Table& table);
void add_activated_operators(Table& table);
void add_quantizing_operators(Table& table);
// Class: ForProofs. Only a proof's normal form has these, and no rule may name them.
void add_further_elementwise_operators(Table& table);
void add_further_reductions(Table& table);
void add_further_indexing_operators(Table& table);
void add_conditioning_operators(Table& table);

}  // namespace onnxsat::tensor
