#include "tensor/type.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "tensor/float_format.h"

namespace onnxsat::tensor {
namespace {

struct TypeFacts {
  std::string_view name;
  int bits;
};

// By ONNX's number.
constexpr std::array<TypeFacts, 27> kTypes = {{
    {"undefined", 0},      {"float", 32},       {"uint8", 8},          {"int8", 8},
    {"uint16", 16},        {"int16", 16},       {"int32", 32},         {"int64", 64},
    {"string", 0},         {"bool", 8},         {"float16", 16},       {"double", 64},
    {"uint32", 32},        {"uint64", 64},      {"complex64", 64},     {"complex128", 128},
    {"bfloat16", 16},      {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},        {"int4", 4},           {"float4e2m1", 4},
    {"float8e8m0", 8},     {"uint2", 2},        {"int2", 2},
}};

bool is_unsigned(ElementType type) {
  using enum ElementType;
  return type == uint8 || type == uint16 || type == uint32 || type == uint64;
}

std::int64_t wrapped(std::int64_t value, ElementType type) {
  const int unused = 64 - bits_of(type);
  const std::uint64_t high = static_cast<std::uint64_t>(value) << unused;
  return is_unsigned(type) ? static_cast<std::int64_t>(high >> unused)
                           : static_cast<std::int64_t>(high) >> unused;
}

}  // namespace

bool is_float(ElementType type) {
  using enum ElementType;
  return type == float32 || type == float16 || type == float64 || type == bfloat16;
}

bool is_integer(ElementType type) {
  using enum ElementType;
  return is_unsigned(type) || type == int8 || type == int16 || type == int32 || type == int64;
}

bool is_plain(ElementType type) {
  return is_float(type) || is_integer(type) || type == ElementType::boolean;
}

int bits_of(ElementType type) {
  const auto number = static_cast<std::size_t>(type);
  return number < kTypes.size() ? kTypes[number].bits : 0;
}

Sort sort_of(ElementType type) {
  if (type == ElementType::boolean) return Sort::boolean;
  return is_integer(type) ? Sort::integer : Sort::real;
}

bool fits_in(ElementType from, ElementType to) {
  if (from == to) return true;
  if (!is_plain(from) || !is_plain(to) || to == ElementType::boolean) return false;
  if (from == ElementType::boolean) return true;
  if (is_float(from)) return is_float(to) && bits_of(from) < bits_of(to);
  if (is_float(to)) return bits_of(from) <= float_format(to).fraction_bits + 1;
  return bits_of(from) < bits_of(to) && (is_unsigned(from) || !is_unsigned(to));
}

std::string to_string(ElementType type) {
  const auto number = static_cast<std::size_t>(type);
  return number < kTypes.size() ? std::string(kTypes[number].name) : fmt::format("type{}", number);
}

std::optional<ElementType> element_type_named(std::string_view name) {
  const auto* const found = std::ranges::find(kTypes, name, &TypeFacts::name);
  if (found == kTypes.end()) return std::nullopt;
  return static_cast<ElementType>(found - kTypes.begin());
}

Scalar convert(Scalar value, ElementType type) {
  const double number = to_double(value);
  if (type == ElementType::boolean) return number != 0;
  if (type == ElementType::float64) return number;
  if (type == ElementType::float32) return static_cast<double>(static_cast<float>(number));
  if (is_float(type)) return float_format(type).decode(float_format(type).encode(number));
  if (!is_integer(type)) return value;
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return wrapped(*integer, type);
  // ONNX leaves a float that is out of range undefined; this is what x86 gives.
  return wrapped(std::abs(number) < 0x1p63 ? static_cast<std::int64_t>(number) : INT64_MIN, type);
}

Shape to_shape(std::span<const std::int64_t> sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<std::vector<std::int64_t>> to_integers(std::span<const Term> terms) {
  std::vector<std::int64_t> values;
  values.reserve(terms.size());
  for (const Term term : terms) {
    const auto value = term.as_integer();
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

std::optional<std::int64_t> static_bytes(const TensorType& type) {
  const auto sizes = type.shape ? to_integers(*type.shape) : std::nullopt;
  std::int64_t bits = bits_of(type.element);
  if (!sizes || bits == 0) return std::nullopt;
  if (std::ranges::contains(*sizes, 0)) return 0;
  for (const std::int64_t size : *sizes) {
    if (__builtin_mul_overflow(bits, size, &bits)) return INT64_MAX;
  }
  return bits / 8 + (bits % 8 != 0 ? 1 : 0);
}

std::string to_string(const TensorType& type) {
  if (!type.other.empty()) return "(not a plain tensor)";
  return to_string(type.element) + (type.shape ? to_string(*type.shape) : "[...]");
}

}  // namespace onnxsat::tensor
