#include "cli/option_text.h"

#include <fmt/format.h>

#include <charconv>
#include <ranges>

#include "io/error.h"
#include "io/wording.h"

namespace onnxsat::cli {

std::int64_t parse_size(std::string_view text, const std::string& option, const std::string& whole,
                        std::string_view form) {
  std::int64_t size = -1;
  const char* last = std::to_address(text.end());
  const auto [end, problem] = std::from_chars(std::to_address(text.begin()), last, size);
  if (problem == std::errc() && end == last && size >= 0 && size <= INT32_MAX) return size;
  throw Error(option, fmt::format("'{}' is not of the form {}", io::printable(whole), form));
}

std::vector<std::string> split_at_commas(const std::vector<std::string>& lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) {
    for (const auto item : std::views::split(list, ','))
      items.emplace_back(item.begin(), item.end());
  }
  return items;
}

}  // namespace onnxsat::cli
