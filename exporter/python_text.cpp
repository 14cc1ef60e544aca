#include "exporter/python_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <ranges>
#include <vector>

#include "io/wording.h"

namespace onnxsat::exporter {
namespace {

constexpr std::size_t kColumns = 100;

bool is_among(std::string_view word, std::string_view words) {
  return std::ranges::any_of(std::views::split(words, ' '),
                             [&](auto listed) { return std::string_view(listed) == word; });
}

// A string ends at so many quotes in a row.
std::string escaped(std::string_view line, std::size_t closing_quotes) {
  const std::string almost_closed(closing_quotes - 1, '"');
  std::string text;
  for (const char c : io::printable(line)) {
    if (c == '\\' || (c == '"' && text.ends_with(almost_closed))) text += '\\';
    text += c;
  }
  return text;
}

struct Break {
  std::size_t place;
  int depth;
};

// After each comma and before each `and`, `or` and `else` that is in brackets and not in a string.
std::vector<Break> breaks_in(std::string_view code) {
  std::vector<Break> breaks;
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < code.size(); ++i) {
    const char c = code[i];
    if (in_string && c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    depth += (c == '(' || c == '[' ? 1 : 0) - (c == ')' || c == ']' ? 1 : 0);
    const std::string_view rest = code.substr(i);
    const bool joins =
        rest.starts_with(" and ") || rest.starts_with(" or ") || rest.starts_with(" else ");
    if (depth > 0 && c == ' ' && (code[i - 1] == ',' || joins)) breaks.emplace_back(i, depth);
  }
  return breaks;
}

}  // namespace

std::string string_literal(std::string_view text) { return '"' + escaped(text, 1) + '"'; }

std::string long_string_body(std::string_view text) {
  std::string body;
  for (const auto part : std::views::split(text, '\n')) {
    std::string_view line(part);
    if (line.ends_with('\r')) line.remove_suffix(1);
    body += escaped(line, 3) + '\n';
  }
  if (text.ends_with('\n')) body.pop_back();
  return body;
}

std::string float_literal(double number) {
  if (std::isinf(number)) return number > 0 ? "math.inf" : "-math.inf";
  const std::string text = fmt::to_string(number);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

bool is_keyword(std::string_view word) {
  return is_among(word,
                  "False None True and as assert async await break class continue def del elif "
                  "else except finally for from global if import in is lambda nonlocal not or pass "
                  "raise return try while with yield");
}

std::string line_of_code(int indent, std::string_view code) {
  const std::vector<Break> breaks = breaks_in(code);
  std::string lines;
  std::size_t start = 0;
  for (std::size_t margin = indent;; margin = indent + 4) {
    const std::size_t end = start + kColumns - margin;
    // The last of the shallowest that fit.
    const Break* best = nullptr;
    for (const Break& option : breaks) {
      if (option.place <= start || (option.place > end && best != nullptr)) continue;
      const bool is_short = best != nullptr && best->place < start + kColumns / 4;
      if (best == nullptr || option.depth <= best->depth || is_short) best = &option;
    }
    const std::size_t stop = code.size() <= end || best == nullptr ? code.size() : best->place;
    lines += fmt::format("{:{}}{}\n", "", margin, code.substr(start, stop - start));
    if (stop == code.size()) return lines;
    start = stop + 1;
  }
}

std::string Identifiers::take(std::string_view wish) {
  std::string base;
  for (const unsigned char c : wish) {
    if (c < 128 && std::isupper(c) != 0 && !base.empty() && base.back() != '_' &&
        std::ranges::any_of(wish, [](char other) { return other >= 'a' && other <= 'z'; })) {
      base += '_';
    }
    if (c < 128 && (std::isalpha(c) != 0 || (std::isdigit(c) != 0 && !base.empty()))) {
      base += static_cast<char>(std::tolower(c));
    } else if (!base.empty() && base.back() != '_') {
      base += '_';
    }
  }
  if (base.ends_with('_')) base.pop_back();
  if (base.empty()) base = "value";
  if (is_keyword(base) || is_among(base,
                                   "abs context element getattr index ir len math max min np onnx "
                                   "op operator self site sum")) {
    base += '_';
  }
  std::string name = base;
  for (int i = 2; !taken_.insert(name).second; ++i) name = fmt::format("{}{}", base, i);
  return name;
}

}  // namespace onnxsat::exporter
