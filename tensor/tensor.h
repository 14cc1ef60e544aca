#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/type.h"

namespace onnxsat::tensor {

// An immutable array. Copies share the data, which may be a part of a mapped file, and unaligned.
class Tensor {
 public:
  using Sizes = std::vector<std::int64_t>;

  Tensor() = default;
  // `bytes` are laid out as ONNX's raw_data, and `owner` keeps them alive.
  Tensor(ElementType element, Sizes sizes, std::string_view bytes,
         std::shared_ptr<const void> owner);
  static Tensor from_bytes(ElementType element, Sizes sizes, std::string bytes);
  static Tensor from_strings(Sizes sizes, std::vector<std::string> strings);
  // Converts each value to a plain element type.
  static Tensor from_scalars(ElementType element, Sizes sizes, std::span<const Scalar> values);
  static Tensor scalar(ElementType element, Scalar value);
  // One-dimensional, of int64.
  static Tensor list(std::span<const std::int64_t> values);

  [[nodiscard]] ElementType element() const { return element_; }
  [[nodiscard]] const Sizes& sizes() const { return sizes_; }
  [[nodiscard]] TensorType type() const;
  [[nodiscard]] std::int64_t count() const;
  // Empty for strings.
  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] std::span<const std::string> strings() const;
  // The element at a row-major position; for plain element types only.
  [[nodiscard]] Scalar at(std::int64_t position) const;
  // The one value that all elements have, bit for bit; nothing if the tensor is empty.
  [[nodiscard]] std::optional<Scalar> uniform_value() const;
  [[nodiscard]] bool is_finite() const;
  // The same data under other sizes of the same product.
  [[nodiscard]] Tensor reshaped(Sizes sizes) const;

  // Reads only a sample of the data.
  [[nodiscard]] std::uint64_t hash() const;
  // Bit for bit, with type and shape.
  bool operator==(const Tensor& other) const;

 private:
  ElementType element_ = ElementType::undefined;
  Sizes sizes_;
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace onnxsat::tensor
