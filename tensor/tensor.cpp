#include "tensor/tensor.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "tensor/float_format.h"

namespace onnxsat::tensor {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");

template <typename Stored>
Stored load(std::string_view bytes, std::int64_t position) {
  Stored value{};
  std::memcpy(&value, bytes.data() + position * sizeof(Stored), sizeof(Stored));
  return value;
}

// The element's bits are the low ones.
std::uint64_t encoded(Scalar value, ElementType element) {
  const Scalar converted = convert(value, element);
  if (is_integer(element)) return std::get<std::int64_t>(converted);
  const double number = to_double(converted);
  if (element == ElementType::boolean) return number != 0 ? 1 : 0;
  if (element == ElementType::float64) return std::bit_cast<std::uint64_t>(number);
  if (element == ElementType::float32)
    return std::bit_cast<std::uint32_t>(static_cast<float>(number));
  return float_format(element).encode(number);
}

template <typename Bits>
bool lacks_full_exponent(std::string_view bytes, FloatFormat format) {
  const auto mask =
      static_cast<Bits>(((Bits{1} << format.exponent_bits) - 1) << format.fraction_bits);
  const auto count = static_cast<std::int64_t>(bytes.size() / sizeof(Bits));
  // Whole blocks without a branch, so that the compiler vectorizes them.
  constexpr std::int64_t kBlock = 256;
  Bits found = 0;
  std::int64_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
    for (std::int64_t i = 0; i < kBlock; ++i) found |= (load<Bits>(bytes, done + i) & mask) == mask;
  }
  for (; done < count; ++done) found |= (load<Bits>(bytes, done) & mask) == mask;
  return found == 0;
}

}  // namespace

Tensor::Tensor(ElementType element, Sizes sizes, std::string_view bytes,
               std::shared_ptr<const void> owner)
    : element_(element), sizes_(std::move(sizes)), bytes_(bytes), owner_(std::move(owner)) {}

Tensor Tensor::from_bytes(ElementType element, Sizes sizes, std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {element, std::move(sizes), *owner, owner};
}

Tensor Tensor::from_strings(Sizes sizes, std::vector<std::string> strings) {
  return {ElementType::string, std::move(sizes), "",
          std::make_shared<const std::vector<std::string>>(std::move(strings))};
}

Tensor Tensor::from_scalars(ElementType element, Sizes sizes, std::span<const Scalar> values) {
  const std::size_t width = bits_of(element) / 8;
  std::string bytes(values.size() * width, '\0');
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint64_t bits = encoded(values[i], element);
    std::memcpy(&bytes[i * width], &bits, width);
  }
  return from_bytes(element, std::move(sizes), std::move(bytes));
}

Tensor Tensor::scalar(ElementType element, Scalar value) {
  return from_scalars(element, {}, std::span(&value, 1));
}

Tensor Tensor::list(std::span<const std::int64_t> values) {
  return from_scalars(ElementType::int64, {std::ssize(values)},
                      std::vector<Scalar>(values.begin(), values.end()));
}

TensorType Tensor::type() const { return {element_, to_shape(sizes_)}; }

std::int64_t Tensor::count() const {
  // Unsigned, since the sizes of an empty tensor may overflow before its 0.
  std::uint64_t count = 1;
  for (const std::int64_t size : sizes_) count *= size;
  return static_cast<std::int64_t>(count);
}

std::span<const std::string> Tensor::strings() const {
  if (element_ != ElementType::string || !owner_) return {};
  return *static_cast<const std::vector<std::string>*>(owner_.get());
}

Scalar Tensor::at(std::int64_t position) const {
  if (element_ == ElementType::float32) return static_cast<double>(load<float>(bytes_, position));
  if (element_ == ElementType::float64) return load<double>(bytes_, position);
  if (is_float(element_))
    return float_format(element_).decode(load<std::uint16_t>(bytes_, position));
  const std::size_t width = bits_of(element_) / 8;
  std::int64_t bits = 0;
  std::memcpy(&bits, bytes_.data() + position * width, width);
  return convert(bits, element_);
}

std::optional<Scalar> Tensor::uniform_value() const {
  if (!is_plain(element_) || bytes_.empty()) return std::nullopt;
  const std::size_t width = bits_of(element_) / 8;
  if (bytes_.substr(width) != bytes_.substr(0, bytes_.size() - width)) return std::nullopt;
  return at(0);
}

bool Tensor::is_finite() const {
  if (!is_float(element_)) return true;
  const FloatFormat format = float_format(element_);
  if (bits_of(element_) == 16) return lacks_full_exponent<std::uint16_t>(bytes_, format);
  if (bits_of(element_) == 32) return lacks_full_exponent<std::uint32_t>(bytes_, format);
  return lacks_full_exponent<std::uint64_t>(bytes_, format);
}

Tensor Tensor::reshaped(Sizes sizes) const { return {element_, std::move(sizes), bytes_, owner_}; }

std::uint64_t Tensor::hash() const {
  constexpr std::size_t kSample = 256;
  const std::hash<std::string_view> hash_of;
  std::uint64_t hash = hash_of(bytes_.substr(0, kSample)) + static_cast<int>(element_);
  if (bytes_.size() > kSample) hash = hash * 31 + hash_of(bytes_.substr(bytes_.size() - kSample));
  for (const std::int64_t size : sizes_) hash = hash * 31 + size;
  return hash;
}

bool Tensor::operator==(const Tensor& other) const {
  if (element_ != other.element_ || sizes_ != other.sizes_) return false;
  if (element_ == ElementType::string) return std::ranges::equal(strings(), other.strings());
  return bytes_.data() == other.bytes_.data() || bytes_ == other.bytes_;
}

}  // namespace onnxsat::tensor
