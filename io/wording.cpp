#include "io/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

namespace onnxsat::io {
namespace {

// The length of the printable character that starts the text, or 0 if there is none.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const std::size_t length = lead >= 0xF0 ? 4 : (lead >= 0xE0 ? 3 : 2);
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  char32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  const char32_t least = length == 2 ? 0xA0 : (length == 3 ? 0x800 : 0x10000);
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < least || code > 0x10FFFF || surrogate || reorders ? 0 : length;
}

// Edits between two names, ignoring case; a swap of neighbours counts as one.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> previous = row;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    const std::vector<std::size_t> older = previous;
    previous = row;
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (same(i, j) ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j);
      if (swapped) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else if (text[0] == '\n') {
      result += "\\n";
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string did_you_mean(std::string_view typed, std::span<const std::string> known) {
  constexpr std::size_t kLongestTypo = 200;
  if (typed.size() > kLongestTypo) return "";
  const std::string* nearest = nullptr;
  std::size_t least = typed.size() / 3 + 2;
  for (const std::string& name : known) {
    if (name.size() > kLongestTypo) continue;
    const std::size_t distance =
        typed.size() >= 3 && name.starts_with(typed) ? 1 : edit_distance(typed, name);
    if (distance < least && distance < std::max(name.size(), typed.size())) {
      least = distance;
      nearest = &name;
    }
  }
  return nearest != nullptr ? fmt::format("; did you mean '{}'?", printable(*nearest)) : "";
}

std::string byte_size(std::int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size < 1e3) return fmt::format("{} B", bytes);
  if (size < 1e6) return fmt::format("{:.1f} kB", size / 1e3);
  if (size < 1e9) return fmt::format("{:.1f} MB", size / 1e6);
  return fmt::format("{:.2f} GB", size / 1e9);
}

}  // namespace onnxsat::io
