#include "rules/language/rule.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/file.h"
#include "rules/language/mistakes.h"
#include "rules/language/variant.h"

namespace onnxsat::rules {

// Generated from rules/library/ by the build.
std::vector<Source> library_sources();

bool Rule::is_group() const {
  return std::ranges::any_of(match,
                             [](const Statement& statement) { return !statement.each.empty(); });
}

std::string Rule::describe_scope() const {
  std::string text =
      fmt::format("{}, rank <= {}", scope.any_type ? "any type" : "floats", scope.rank);
  if (is_group()) return fmt::format("{}, 2 to {} members", text, scope.arity);
  if (variant_choices(*this)[0].run_lengths.empty()) return text;
  return fmt::format("{}, runs of {} operands in all", text, scope.arity);
}

Error Rule::error_at(std::size_t offset, std::string_view cause) const {
  return Error::in_text(source->file, source->text, offset, cause);
}

std::vector<Rule> parse_rules(std::string text, const std::string& file) {
  // A search that found nothing writes just the version.
  const bool has_version = text.starts_with("version ") || text.contains("\nversion ");
  std::vector<Rule> rules = parse_syntax(std::move(text), file);
  if (rules.empty() && !has_version) throw Error(file, "there is no rule in it");
  std::ranges::for_each(rules, check_rule);
  return rules;
}

std::vector<Rule> read_rules(const std::string& path) {
  return parse_rules(io::read_text(path), path);
}

const std::vector<Rule>& builtin_rules() {
  static const std::vector<Rule> library = [] {
    std::vector<Rule> rules;
    for (Source& source : library_sources()) {
      for (Rule& rule : parse_syntax(std::move(source.text), source.file)) {
        rule.is_way_out = source.file.starts_with("limits/");
        rules.push_back(std::move(rule));
      }
    }
    return rules;
  }();
  return library;
}

}  // namespace onnxsat::rules
