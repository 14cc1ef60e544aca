#include "optimizer/rule_set.h"

#include <fmt/format.h>

#include <algorithm>

#include "cost/target/profile.h"
#include "frontend/schema.h"
#include "io/wording.h"

namespace onnxsat::optimizer {
namespace {

using rules::Rule;

bool names(const std::vector<std::string>& list, const Rule& rule) {
  return std::ranges::contains(list, rule.group) || std::ranges::contains(list, rule.name);
}

void check_names(const std::vector<std::string>& list, std::string_view option,
                 std::span<const Rule* const> all) {
  std::vector<std::string> known = {"all"};
  for (const Rule* rule : all) known.push_back(rule->group);
  for (const Rule* rule : all) known.push_back(rule->name);
  for (const std::string& name : list) {
    if (std::ranges::contains(known, name)) continue;
    const std::string hint = io::did_you_mean(name, known);
    throw Error(std::string(option),
                fmt::format("there is no group or rule '{}'{}", io::printable(name),
                            hint.empty() ? "; 'onnxsat rules' lists them" : hint));
  }
}

std::vector<const Rule*> switched_on(const RuleSwitches& switches, std::span<const Rule> extra) {
  std::vector<const Rule*> selected;
  for (const Rule& rule : rules::builtin_rules()) selected.push_back(&rule);
  for (const Rule& rule : extra) selected.push_back(&rule);
  check_names(switches.enable, "--enable", selected);
  check_names(switches.disable, "--disable", selected);
  std::erase_if(selected, [&](const Rule* rule) {
    if (switches.proved_only && !rule->tested.empty()) return true;
    if (rule->fast_math && !switches.fast_math) {
      if (!names(switches.enable, *rule)) return true;
      throw Error(
          "--enable",
          fmt::format("'{}' may hide a NaN or an infinity; it needs --fast-math", rule->name));
    }
    if (names(switches.enable, *rule) || std::ranges::contains(switches.enable, "all"))
      return false;
    return names(switches.disable, *rule) || std::ranges::contains(switches.disable, "all");
  });
  return selected;
}

}  // namespace

std::vector<const Rule*> select_rules(const RuleSwitches& switches, std::span<const Rule> extra) {
  std::vector<const Rule*> selected = switched_on(switches, extra);
  std::erase_if(selected, [](const Rule* rule) { return rule->is_way_out; });
  return selected;
}

std::vector<const Rule*> select_ways_out(RuleSwitches switches, std::span<const Rule> extra) {
  std::erase(switches.disable, "all");
  return switched_on(switches, extra);
}

bool can_pay(const Rule& rule, const Options& options) {
  const bool is_builtin =
      std::ranges::any_of(rules::builtin_rules(), [&](const Rule& own) { return &own == &rule; });
  if (!is_builtin || names(options.enabled, rule)) return true;
  if (!options.tune_on && names(options.context.profile->skip_groups, rule)) return false;
  // These only lead to operators that the dialect may lack.
  if (options.dialect.runtime_ops) return true;
  if (rule.group == "attention")
    return frontend::since_version("Attention", options.dialect.opset) != 0;
  return rule.group != "runtime_ops";
}

}  // namespace onnxsat::optimizer
