#include "frontend/operator_list.h"

#include <fmt/format.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <cctype>
#include <ranges>
#include <vector>

#include "io/error.h"
#include "io/file.h"
#include "io/wording.h"

namespace onnxsat::frontend {
namespace {

constexpr std::string_view kStandardDomain = "ai.onnx.";

const std::vector<std::string>& names_in_onnx() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas())
      all.push_back(tensor::qualified_name(schema.Name(), schema.domain()));
    std::ranges::sort(all);
    return all;
  }();
  return names;
}

std::string suggestion_for(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const std::string& known : names_in_onnx()) {
    if (std::ranges::equal(name, known, {}, lower, lower))
      return fmt::format("; did you mean '{}'?", known);
  }
  const std::string hint = io::did_you_mean(name, names_in_onnx());
  return hint.empty() ? "; one of another domain is written as domain.Type" : hint;
}

// Text that is copied from a web page brings no-break spaces along.
std::string_view without_blanks(std::string_view line) {
  for (std::size_t before = 0; before != line.size();) {
    before = line.size();
    for (const std::string_view blank : {" ", "\t", "\xC2\xA0"}) {
      if (line.starts_with(blank)) line.remove_prefix(blank.size());
      if (line.ends_with(blank)) line.remove_suffix(blank.size());
    }
  }
  return line;
}

std::string with_plain_newlines(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!text.substr(i).starts_with("\r\n")) plain += text[i] == '\r' ? '\n' : text[i];
  }
  return plain;
}

}  // namespace

std::string listed_operator(std::string_view name) {
  const bool is_onnxs = name.starts_with(kStandardDomain) || !name.contains('.');
  if (name.starts_with(kStandardDomain) && name.rfind('.') + 1 == kStandardDomain.size())
    name.remove_prefix(kStandardDomain.size());
  const std::string shown = io::printable(name.substr(0, 100));
  if (name.find_first_of(" \t,;:") != std::string_view::npos || name.starts_with('.') ||
      name.ends_with('.')) {
    throw Error("", fmt::format("expected one operator, as Type or domain.Type, not '{}'", shown));
  }
  if (is_onnxs && !std::ranges::binary_search(names_in_onnx(), name, std::less<>()))
    throw Error("", fmt::format("ONNX has no operator '{}'{}", shown, suggestion_for(name)));
  return std::string(name);
}

tensor::HardLimits::Operators read_operator_list(const std::string& path) {
  const std::string text = with_plain_newlines(io::read_text(path));
  tensor::HardLimits::Operators operators;
  for (const auto& [number, part] : std::views::enumerate(std::views::split(text, '\n'))) {
    const std::string_view line(part);
    const std::string_view name = without_blanks(line.substr(0, line.find('#')));
    try {
      if (!name.empty()) operators.insert(listed_operator(name));
    } catch (const Error& error) {
      throw Error(fmt::format("{}:{}", path, number + 1), error.cause());
    }
  }
  if (operators.empty()) throw Error(path, "there is no operator in it");
  return operators;
}

}  // namespace onnxsat::frontend
