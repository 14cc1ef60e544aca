#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tensor/term.h"

namespace onnxsat::tensor {

// The numbers are those of ONNX's TensorProto.DataType; newer ones pass through unnamed.
enum class ElementType : std::uint8_t {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
};

// float16, bfloat16, float32 or float64.
bool is_float(ElementType type);
// 8 to 64 bits, signed or not.
bool is_integer(ElementType type);
// A float, an integer or boolean: the types that modelled operators work on.
bool is_plain(ElementType type);
// Of every ONNX type, packed ones too; 0 for strings and unknown types.
int bits_of(ElementType type);
Sort sort_of(ElementType type);
// Whether every value of `from` is a value of `to`.
bool fits_in(ElementType from, ElementType to);
// As ONNX's text syntax spells it: "float", "int64".
std::string to_string(ElementType type);
std::optional<ElementType> element_type_named(std::string_view name);
// The nearest value that a plain type holds, as Cast gives it.
Scalar convert(Scalar value, ElementType type);

// A dimension without a name is a symbol of its own, whose name starts with '?'.
using Shape = Terms;

struct TensorType {
  ElementType element = ElementType::undefined;
  // Nothing if even the rank is unknown.
  std::optional<Shape> shape;
  // For a sequence, a map, an optional or a sparse tensor: its type, as frontend/ serialized it.
  std::string other;

  bool operator==(const TensorType&) const = default;
};

Shape to_shape(std::span<const std::int64_t> sizes);
// Nothing if a term is not a number.
std::optional<std::vector<std::int64_t>> to_integers(std::span<const Term> terms);
// Nothing unless the shape is static and the element type has a size. Saturates at INT64_MAX.
std::optional<std::int64_t> static_bytes(const TensorType& type);
// "float[batch, 3]".
std::string to_string(const TensorType& type);

}  // namespace onnxsat::tensor
