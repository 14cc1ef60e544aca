#include "io/error.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "io/wording.h"

namespace onnxsat {
namespace {

// How much of a long line is shown on each side of the caret.
constexpr std::size_t kContext = 80;

std::size_t count_characters(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string shown(std::string_view part) {
  std::string text(part);
  std::ranges::replace(text, '\t', ' ');
  return io::printable(text);
}

}  // namespace

Error::Error(std::string place, std::string cause)
    : std::runtime_error(place.empty() ? cause : place + ": " + cause),
      place_(std::move(place)),
      cause_(std::move(cause)) {}

Error Error::in_text(std::string_view file, std::string_view text, std::size_t offset,
                     std::string_view cause) {
  offset = std::min(offset, text.size());
  const std::string_view before = text.substr(0, offset);
  const std::size_t start = before.rfind('\n') + 1;
  const std::size_t end = std::min(text.find_first_of("\r\n", offset), text.size());
  const std::size_t first = offset - std::min(offset - start, kContext);
  const std::string left = shown(before.substr(first));
  const std::string right = shown(text.substr(offset, std::min(end - offset, kContext)));
  return {fmt::format("{}:{}:{}", file, std::ranges::count(before, '\n') + 1,
                      count_characters(before.substr(start)) + 1),
          fmt::format("{}\n  {}{}\n  {}^", cause, left, right,
                      std::string(count_characters(left), ' '))};
}

}  // namespace onnxsat
