#pragma once

// The operator table: what each modelled operator means, written once. Type inference, the rules,
// the prover and the cost model all read it. The entries are in tensor/operators/.
//
// Names and attributes are ONNX's, with every axis at least 0, every default filled in and no
// auto_pad. What ONNX passes as a small operand is an attribute here, and may be symbolic:
//
//   Reshape<shape>(X)            the result's true sizes; also Flatten, Squeeze and Unsqueeze
//   Slice<axis, start, count, step>(X)   element i is X[start + i*step]; a Split is several
//   Expand<shape>(X)             the result's true sizes; also ConstantOfShape, from a scalar
//   Tile<repeats>(X)
//   Pad<pads, value>(X)          constant mode; a negative pad crops
//   Upsample<scales>(X)          a nearest-neighbour Resize that repeats each element
//   Resize<shape, mode, ...>(X)  any other to known sizes, without antialiasing
//   Clip<min, max>(X)            an absent bound is infinite
//   ReduceSum<axes, keepdims>(X) and the like; axes ascending and never empty
//   Softmax, LogSoftmax<axis>(X) along that axis alone
//   Range<type, start, count, step>()
//   Sizes<type, shape, values>() integers computed from dimensions, in row-major order
//   Table<type, shape, value>()  `value` is a formula over table_index(0), table_index(1)...
//
// Conv, ConvTranspose, Gemm and LayerNormalization always have a bias, zero if ONNX leaves it out.
// Conv and ConvTranspose have no kernel_shape. `type` and Cast's `to` are ElementType numbers.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tensor/op.h"
#include "tensor/traits.h"

namespace onnxsat::tensor {

using Index = Terms;

// A tensor as a formula. Copies are cheap.
class SymbolicTensor {
 public:
  using Formula = std::function<Term(const Index&)>;

  SymbolicTensor() = default;
  SymbolicTensor(ElementType element_type, Shape sizes, Formula formula);
  // A tensor whose elements are read(name, ...).
  static SymbolicTensor named(std::string name, ElementType element_type, Shape sizes);

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  // The element at an index, which must be in range to mean anything.
  Term operator()(const Index& index) const { return (*at)(index); }

  ElementType element = ElementType::undefined;
  Shape shape;
  std::shared_ptr<const Formula> at;
  // A type that holds every element, if it is narrower than `element`.
  ElementType held_in = ElementType::undefined;
  // What this is a Reshape of, so that another Reshape can read that directly.
  std::shared_ptr<const SymbolicTensor> reshaped_from;
};

// Something that must hold for a node to be valid.
struct Condition {
  Term holds;
  // What is wrong if it does not, with a {} for each detail: "the bias has {} entries for {}
  // columns".
  const char* complaint = "";
  Terms details;
};
std::string describe(const Condition& condition);

// A condition on data: it must hold at every index within `extents`.
struct ElementCondition {
  Shape extents;
  SymbolicTensor::Formula holds;
  const char* complaint = "";
};

struct Meaning {
  // Meaningless if never_valid().
  SymbolicTensor result;
  // Those that are plainly true are left out.
  std::vector<Condition> conditions;
  std::vector<ElementCondition> element_conditions;

  [[nodiscard]] bool never_valid() const;
};

enum class AttributeKind : std::uint8_t {
  axis,          // a number below the first operand's rank
  axes,          // ascending numbers below that rank, at least one
  permutation,   // of that rank
  flag,          // 0 or 1
  choice,        // one of `choices`
  element_type,  // an ElementType's number
  size,          // a term, at least 0
  integer,       // a term
  real,          // a term
  sizes,         // any number of terms, each at least 0
  integers,      // any number of terms
  per_axis,      // a term for each axis, at least 0
  spatial,       // a term for each axis after the second, at least 0
  spatial_pads,  // two for each axis after the second, at least 0
  axis_pads,     // two for each axis
};

struct AttributeSpec {
  std::string name;
  AttributeKind kind;
  // For a list, the default of each entry. A default axis may count from the end.
  std::optional<AttributeValue> fallback;
  std::vector<std::string> choices;
};

enum class Role : std::uint8_t { data, indices, condition };

class Call;

struct Operator {
  std::string name;
  std::vector<Role> operands;
  std::vector<AttributeSpec> attributes;
  // The named classes that it belongs to, such as "Unary" and "Binary", for generic rules.
  std::vector<std::string> classes;
  std::function<SymbolicTensor(Call&)> define;
  Traits traits;
  // The last operand may repeat.
  bool variadic = false;
  bool commutative = false;
  // If set, the last operand may be left out, and is then zeros of this shape.
  std::function<Shape(const Op&, std::span<const Shape>)> zero_bias;

  [[nodiscard]] bool in_class(std::string_view class_name) const;
  [[nodiscard]] const AttributeSpec* attribute(std::string_view attribute_name) const;
};

const std::vector<Operator>& operators();
// Null if it is not modelled.
const Operator* find_operator(std::string_view name);

// A modelled operator, with defaults for the attributes that are left out. `rank` is that of the
// first operand. Throws Error for an unknown operator or attribute, or a missing one.
Op make_op(std::string_view type, std::vector<Attribute> attributes, int rank);
// The value of an attribute that is left out, if it may be.
std::optional<AttributeValue> default_value(const AttributeSpec& spec, int rank);
// The length that a list of this kind must have; nothing if it is free, or not a list.
std::optional<int> list_length(AttributeKind kind, int rank);

// Wrong ranks, counts, types and attributes give a meaning that is never valid.
Meaning meaning(const Op& op, std::span<const SymbolicTensor> operands);
// The same for operands of known rank, whose elements are read("0", ...), read("1", ...).
Meaning meaning(const Op& op, std::span<const TensorType> operands);
// Computes a node from its formula, slowly: for small tensors and for tests. Nothing if it is
// invalid or needs a run-time size.
std::optional<Tensor> compute(const Op& op, std::span<const Tensor> operands);

// The symbols in a modelled operator's attributes: the run-time sizes that it needs.
Terms sizes_needed(const Op& op);
Term table_index(int axis);

}  // namespace onnxsat::tensor
