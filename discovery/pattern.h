#pragma once

// A small piece of a model with symbols for its numbers, and a cheaper form of it.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "tensor/operator.h"

namespace onnxsat::discovery {

using tensor::ElementType;
using tensor::Op;
using tensor::Shape;
using tensor::Term;
using tensor::Terms;

// A number of the model that a rule may leave open.
struct Unknown {
  enum class Role : std::uint8_t {
    size,     // the search gives it a small value
    unit,     // a size of 1 or a start of 0, which the search keeps
    setting,  // a kernel size, a stride, an epsilon or a constant's value, which it keeps too
  };

  Term symbol;
  // What the model has.
  Term value;
  Role role = Role::size;
  // The attribute that it comes from, if any. The entries of a list share the first one's symbol.
  std::string attribute;
  Term family;
  // The model leaves it to the run, which changes what a runtime fuses.
  bool is_dynamic = false;
};

// One tensor: a leaf, or an operator on earlier cells. A bias of zeros is left out.
struct Cell {
  std::optional<Op> op;
  std::vector<std::size_t> operands;
  ElementType element = ElementType::undefined;
  Shape shape;
  bool constant = false;
  // Of a leaf whose elements are all the same.
  std::optional<Term> value;
  // The model computes it whatever becomes of the root.
  bool needed = false;
};

// Numbers for symbols.
class Values {
 public:
  void set(Term symbol, tensor::Scalar value) { values_[symbol] = value; }
  [[nodiscard]] std::optional<tensor::Scalar> operator()(Term term) const;
  [[nodiscard]] bool holds(Term condition) const;
  // These give -1 for what has no value.
  [[nodiscard]] std::int64_t integer(Term term) const;
  [[nodiscard]] std::vector<std::int64_t> sizes(const Shape& shape) const;
  [[nodiscard]] double count(const Shape& shape) const;

 private:
  std::unordered_map<Term, tensor::Scalar> values_;
};

struct Pattern {
  std::vector<Cell> cells;
  std::size_t root = 0;
  std::vector<Unknown> unknowns;
  // What small sizes must meet, to be valid and to tell forms apart.
  Terms conditions;

  [[nodiscard]] const Unknown* unknown(Term symbol) const;
  [[nodiscard]] Values model_values() const;
  // With numbers for the integers that the search keeps.
  [[nodiscard]] Term settled(Term term) const;
  [[nodiscard]] Shape settled(Shape shape) const;
  [[nodiscard]] Op settled(Op op) const;
};

struct Rewrite {
  // The cells from `first_new` on are the right side's.
  Pattern pattern;
  std::size_t first_new = 0;
  std::size_t result = 0;
  // Modelled microseconds, of the pattern alone.
  double saving = 0;
};

// The operator with each term of its attributes replaced.
Op map_terms(Op op, const std::function<Term(Term)>& replace);
// Those of one attribute: none, one or a list.
Terms terms_of(const tensor::AttributeValue& value);
// By cell: whether one of `results` is computed from it, or is it.
std::vector<bool> cells_behind(std::span<const Cell> cells, std::span<const std::size_t> results);
// Whether the last operand is a bias, which a cell with so many operands leaves out.
bool lacks_bias(const Op& op, std::size_t operands);
// Its meaning for cells' types. Operand i is read as the tensor "i".
tensor::Meaning meaning_of(const Op& op, std::span<const tensor::TensorType> operands);
// Whether it slides a window: a convolution or a pool.
bool slides(const Op& op);

}  // namespace onnxsat::discovery
