#include "verify/numeric/findings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "io/wording.h"

namespace onnxsat::verify {

std::string in_quotes(const std::string& name) { return fmt::format("'{}'", io::printable(name)); }

void add_note(CheckResult& result, std::string_view what, std::span<const std::string> items) {
  constexpr std::size_t kMostListed = 4;
  if (items.empty()) return;
  const std::size_t shown = std::min(items.size(), kMostListed);
  result.notes.push_back(
      fmt::format("{}{}{}", what, fmt::join(items.first(shown), ", "),
                  shown < items.size() ? fmt::format(" and {} more", items.size() - shown) : ""));
}

bool end_with(CheckResult& result, CheckStatus status, std::string message) {
  result.status = status;
  result.message = std::move(message);
  return false;
}

// Each field is its length, a space and its bytes.
std::string to_fields(const CheckResult& result) {
  std::vector<std::string> fields{std::to_string(static_cast<int>(result.status)),
                                  fmt::format("{:a}", result.max_abs_error),
                                  std::to_string(result.trials),
                                  std::to_string(result.discarded),
                                  result.message,
                                  result.first_difference,
                                  result.output,
                                  fmt::format("{:a}", result.tolerance)};
  fields.append_range(result.notes);
  std::string text;
  for (const std::string& field : fields) text += fmt::format("{} {}", field.size(), field);
  return text;
}

CheckResult from_fields(std::string_view text) {
  const auto next = [&] {
    const std::size_t start = text.find(' ') + 1;
    std::string field(text.substr(start, std::stoul(std::string(text.substr(0, start)))));
    text.remove_prefix(start + field.size());
    return field;
  };
  CheckResult result{.status = static_cast<CheckStatus>(std::stoi(next())),
                     .max_abs_error = std::strtod(next().c_str(), nullptr),
                     .trials = std::stoi(next()),
                     .discarded = std::stoi(next()),
                     .message = next(),
                     .first_difference = next(),
                     .output = next(),
                     .tolerance = std::strtod(next().c_str(), nullptr)};
  while (!text.empty()) result.notes.push_back(next());
  return result;
}

}  // namespace onnxsat::verify
