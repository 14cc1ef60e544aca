// An .npy is a magic string, a Python dictionary with the type, order and shape, and the raw
// elements.

#include "runtime/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "io/error.h"
#include "io/wording.h"

namespace onnxsat::runtime {
namespace {

using tensor::ElementType;
using tensor::Tensor;

constexpr std::size_t kMaxRank = 64;

struct NumpyType {
  std::string_view code;
  ElementType element;
};
constexpr std::array<NumpyType, 12> kTypes{{
    {"f2", ElementType::float16},
    {"f4", ElementType::float32},
    {"f8", ElementType::float64},
    {"i1", ElementType::int8},
    {"i2", ElementType::int16},
    {"i4", ElementType::int32},
    {"i8", ElementType::int64},
    {"u1", ElementType::uint8},
    {"u2", ElementType::uint16},
    {"u4", ElementType::uint32},
    {"u8", ElementType::uint64},
    {"b1", ElementType::boolean},
}};

[[noreturn]] void refuse(std::string cause) { throw Error("", std::move(cause)); }

std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t length) {
  if (offset > bytes.size() || length > bytes.size() - offset) refuse("it is truncated or damaged");
  return bytes.substr(offset, length);
}

// Little-endian.
std::uint64_t number_at(std::string_view bytes, std::uint64_t offset, std::size_t width) {
  std::uint64_t number = 0;
  std::memcpy(&number, slice(bytes, offset, width).data(), width);
  return number;
}

void append_number(std::string& bytes, std::uint64_t number, std::size_t width) {
  for (std::size_t i = 0; i < width; ++i) bytes += static_cast<char>(number >> (8 * i));
}

// What follows a key in the header's dictionary.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(fmt::format("'{}':", key));
  const std::size_t start =
      at == std::string_view::npos ? at : header.find_first_not_of(' ', at + key.size() + 3);
  if (start == std::string_view::npos) refuse(fmt::format("its header has no '{}'", key));
  return header.substr(start);
}

// Takes a number that is not negative from the front.
std::optional<std::int64_t> take_size(std::string_view& text) {
  std::int64_t size = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (failure != std::errc() || size < 0) return std::nullopt;
  text.remove_prefix(end - text.data());
  return size;
}

Tensor::Sizes parse_shape(std::string_view text) {
  Tensor::Sizes sizes;
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of("(, L"), text.size()));
    if (text.starts_with(')')) return sizes;
    const auto size = take_size(text);
    if (!size || sizes.size() == kMaxRank) refuse("its shape is not valid");
    sizes.push_back(*size);
  }
}

std::string in_row_major(std::string_view bytes, const Tensor::Sizes& sizes, std::size_t width) {
  std::string result(bytes.size(), '\0');
  for (std::size_t from = 0; from < bytes.size() / width; ++from) {
    std::size_t rest = from;
    std::size_t to = 0;
    for (const std::int64_t size : sizes) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(&result[to * width], &bytes[from * width], width);
  }
  return result;
}

std::string to_utf8(std::string_view utf32) {
  std::string text;
  for (std::size_t i = 0; i < utf32.size(); i += 4) {
    const std::uint64_t point = number_at(utf32, i, 4);
    const int tail = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    text += static_cast<char>(tail == 0 ? point : (0xFF80U >> tail) | (point >> (6 * tail)));
    for (int k = tail - 1; k >= 0; --k)
      text += static_cast<char>(0x80 | ((point >> (6 * k)) & 0x3F));
  }
  return text;
}

Tensor to_strings(std::string_view bytes, Tensor::Sizes sizes, std::size_t width, bool is_unicode) {
  std::vector<std::string> strings;
  for (std::size_t i = 0; i < bytes.size(); i += width) {
    const std::string_view cell = bytes.substr(i, width);
    std::string& text = strings.emplace_back(is_unicode ? to_utf8(cell) : std::string(cell));
    text.resize(text.find_last_not_of('\0') + 1);
  }
  return Tensor::from_strings(std::move(sizes), std::move(strings));
}

void check_length(const Tensor::Sizes& sizes, std::int64_t width, std::size_t length) {
  std::int64_t needed = width;
  for (const std::int64_t size : sizes) {
    if (size > 0 && __builtin_mul_overflow(needed, size, &needed)) refuse("its shape is too large");
  }
  if (needed >= tensor::kSizeBound) refuse("its shape is too large");
  if (std::ranges::contains(sizes, 0)) needed = 0;
  if (std::cmp_not_equal(needed, length)) {
    refuse(fmt::format("it holds {} bytes, but its type and shape need {}", length, needed));
  }
}

}  // namespace

Tensor parse_npy(std::string bytes) {
  if (!bytes.starts_with(kNpyMagic)) refuse("it is not a NumPy array");
  const std::size_t length_width = number_at(bytes, 6, 1) == 1 ? 2 : 4;
  const std::string header(slice(bytes, 8 + length_width, number_at(bytes, 8, length_width)));
  bytes.erase(0, 8 + length_width + header.size());

  // Such as '<f4': the byte order, the kind and the length.
  std::string_view type = value_of(header, "descr").substr(1);
  type = type.substr(0, type.find('\''));
  if (type.size() > 1 && type[1] == 'O') refuse("it holds Python objects, which are not read");
  std::string_view digits = type.substr(std::min<std::size_t>(2, type.size()));
  const std::int64_t length = take_size(digits).value_or(0);
  const bool is_text = length > 0 && length < INT32_MAX && (type[1] == 'U' || type[1] == 'S');
  const auto* known =
      std::ranges::find(kTypes, type.substr(type.empty() ? 0 : 1), &NumpyType::code);
  if (!is_text && known == kTypes.end()) {
    refuse(fmt::format("its type '{}' is not supported", io::printable(type)));
  }
  const bool is_unicode = type[1] == 'U';
  const std::int64_t width = is_unicode ? 4 * length : length;
  Tensor::Sizes sizes = parse_shape(value_of(header, "shape"));
  check_length(sizes, width, bytes.size());

  if (type[0] == '>' && type[1] != 'S') {
    const std::int64_t unit = is_unicode ? 4 : width;
    for (auto at = bytes.begin(); at != bytes.end(); at += unit) std::reverse(at, at + unit);
  }
  if (value_of(header, "fortran_order").starts_with("True"))
    bytes = in_row_major(bytes, sizes, width);
  if (is_text) return to_strings(bytes, std::move(sizes), width, is_unicode);
  return Tensor::from_bytes(known->element, std::move(sizes), std::move(bytes));
}

std::string to_npy(const Tensor& data) {
  std::string elements(data.bytes());
  std::string type;
  if (data.element() == ElementType::string) {
    std::size_t width = 1;
    for (const std::string& text : data.strings()) width = std::max(width, text.size());
    for (const std::string& text : data.strings())
      elements.append(text).append(width - text.size(), '\0');
    type = fmt::format("|S{}", width);
  } else {
    const auto* known = std::ranges::find(kTypes, data.element(), &NumpyType::element);
    if (known == kTypes.end())
      refuse(fmt::format("NumPy has no type {}", to_string(data.element())));
    type = fmt::format("<{}", known->code);
  }
  std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", type,
                  fmt::join(data.sizes(), ", "), data.sizes().size() == 1 ? "," : "");
  header.append(63 - (10 + header.size()) % 64, ' ').append("\n");
  std::string bytes(kNpyMagic);
  append_number(bytes, 1, 2);
  append_number(bytes, header.size(), 2);
  return bytes + header + elements;
}

}  // namespace onnxsat::runtime
