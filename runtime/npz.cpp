// An .npz is a zip archive of .npy files. An .npy is a magic string, a Python dictionary with the
// type, order and shape, and the raw elements.

#include "runtime/npz.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "io/error.h"
#include "io/file.h"
#include "io/wording.h"

namespace onnxsat::runtime {
namespace {

using tensor::ElementType;
using tensor::Tensor;

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kDirectoryEnd = "PK\5\6";
constexpr std::string_view kLongDirectoryLocator = "PK\6\7";
constexpr std::string_view kNpyMagic = "\x93NUMPY";
// In a 32-bit field: see the zip64 record.
constexpr std::uint64_t kSeeLongField = UINT32_MAX;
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

std::uint64_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

struct Member {
  std::string name;
  std::uint64_t method = 0;
  std::uint64_t checksum = 0;
  std::uint64_t size = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t offset = 0;
};

void read_long_fields(std::string_view extra, Member& member) {
  while (extra.size() >= 4) {
    const std::string_view record = slice(extra, 4, number_at(extra, 2, 2));
    std::uint64_t position = 0;
    for (std::uint64_t* field : {&member.size, &member.stored_size, &member.offset}) {
      if (number_at(extra, 0, 2) != 1 || *field != kSeeLongField) continue;
      *field = number_at(record, position, 8);
      position += 8;
    }
    extra.remove_prefix(4 + record.size());
  }
}

std::vector<Member> read_directory(std::string_view zip) {
  if (zip.empty()) refuse("it is empty");
  if (zip.starts_with(kNpyMagic))
    refuse("it is one array (.npy); save named arrays with numpy.savez");
  if (zip.starts_with("version https://git-lfs"))
    refuse("it is a Git LFS pointer, not an .npz archive");
  if (!zip.starts_with("PK")) refuse("it is not an .npz archive");
  const std::size_t end = zip.rfind(kDirectoryEnd);
  if (end == std::string_view::npos) refuse("it is truncated");
  std::uint64_t count = number_at(zip, end + 10, 2);
  std::uint64_t at = number_at(zip, end + 16, 4);
  if (end >= 20 && zip.substr(end - 20).starts_with(kLongDirectoryLocator)) {
    const std::string_view long_end = slice(zip, number_at(zip, end - 12, 8), 56);
    count = number_at(long_end, 32, 8);
    at = number_at(long_end, 48, 8);
  }
  std::vector<Member> members;
  std::uint64_t stored = 0;
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::string_view entry = slice(zip, at, 46);
    if (!entry.starts_with(kDirectoryEntry)) refuse("its directory is damaged");
    const std::string_view name = slice(zip, at + 46, number_at(entry, 28, 2));
    const std::string_view extra = slice(zip, at + 46 + name.size(), number_at(entry, 30, 2));
    Member member{std::string(name),       number_at(entry, 10, 2), number_at(entry, 16, 4),
                  number_at(entry, 24, 4), number_at(entry, 20, 4), number_at(entry, 42, 4)};
    read_long_fields(extra, member);
    // Members that overlap could unpack to far more than the file holds.
    if (member.stored_size > zip.size() - stored) refuse("its directory is damaged");
    stored += member.stored_size;
    members.push_back(std::move(member));
    at += 46 + name.size() + extra.size() + number_at(entry, 32, 2);
  }
  return members;
}

// The result grows with what really comes out, whatever size the archive claims.
std::string inflated(std::string_view stored, std::uint64_t size) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) refuse("there is no memory to unpack it");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  int status = Z_OK;
  while (status == Z_OK && bytes.size() <= size) {
    const auto offered = static_cast<uInt>(std::min<std::size_t>(stored.size(), 1U << 30));
    stream.next_in = reinterpret_cast<const Bytef*>(stored.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream.avail_out = buffer.size();
    status = inflate(&stream, Z_NO_FLUSH);
    stored.remove_prefix(offered - stream.avail_in);
    bytes.append(buffer.data(), buffer.size() - stream.avail_out);
  }
  if (status != Z_STREAM_END) refuse("its compressed data is damaged");
  return bytes;
}

std::string content_of(std::string_view zip, const Member& member) {
  const std::string_view header = slice(zip, member.offset, 30);
  if (!header.starts_with(kLocalHeader)) refuse("its header is damaged");
  if (member.method != 0 && member.method != Z_DEFLATED)
    refuse("it is compressed in an unknown way");
  const std::uint64_t start =
      member.offset + 30 + number_at(header, 26, 2) + number_at(header, 28, 2);
  const std::string_view stored = slice(zip, start, member.stored_size);
  std::string bytes = member.method == 0 ? std::string(stored) : inflated(stored, member.size);
  if (bytes.size() != member.size || checksum(bytes) != member.checksum) {
    refuse("it is damaged: the checksum is wrong");
  }
  return bytes;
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

// The fields that a member's own header and its entry in the directory share.
std::string member_fields(std::string_view name, std::string_view content) {
  constexpr std::uint64_t kNamesAreUtf8 = 0x800;
  constexpr std::uint64_t kFirstDayOf1980 = 0x21;
  std::string bytes;
  for (const std::uint64_t field : {20UL, kNamesAreUtf8, 0UL, 0UL, kFirstDayOf1980}) {
    append_number(bytes, field, 2);
  }
  for (const std::uint64_t field : {checksum(content), content.size(), content.size()}) {
    append_number(bytes, field, 4);
  }
  append_number(bytes, name.size(), 2);
  append_number(bytes, 0, 2);
  return bytes;
}

template <typename Step>
auto at_place(const std::string& place, const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    throw Error(place, error.cause());
  }
}

}  // namespace

NamedTensors parse_npz(std::string_view bytes, const std::string& name) {
  NamedTensors tensors;
  for (const Member& member : at_place(name, [&] { return read_directory(bytes); })) {
    std::string key = member.name;
    if (key.ends_with(".npy")) key.resize(key.size() - 4);
    tensors[key] = at_place(fmt::format("{}: array '{}'", name, io::printable(key)),
                            [&] { return parse_npy(content_of(bytes, member)); });
  }
  return tensors;
}

NamedTensors read_npz(const std::string& path) { return parse_npz(io::map_file(path).bytes, path); }

void write_npz(const NamedTensors& tensors, const std::string& path) {
  std::string zip;
  std::string directory;
  for (const auto& [key, data] : tensors) {
    const std::string name = key + ".npy";
    const std::string content = at_place(path, [&] { return to_npy(data); });
    const std::string fields = member_fields(name, content);
    directory += kDirectoryEntry;
    append_number(directory, 20, 2);
    directory.append(fields).append(10, '\0');
    append_number(directory, zip.size(), 4);
    directory += name;
    zip.append(kLocalHeader).append(fields).append(name).append(content);
  }
  const std::size_t start = zip.size();
  if (start >= kSeeLongField || tensors.size() >= UINT16_MAX) {
    throw Error(path, "cannot write it: the limits are 4 GB and 65,534 arrays");
  }
  zip.append(directory).append(kDirectoryEnd).append(4, '\0');
  append_number(zip, tensors.size(), 2);
  append_number(zip, tensors.size(), 2);
  append_number(zip, directory.size(), 4);
  append_number(zip, start, 4);
  append_number(zip, 0, 2);
  io::write_file(path, zip);
}

}  // namespace onnxsat::runtime
