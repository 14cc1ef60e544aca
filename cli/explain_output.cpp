#include "cli/explain_output.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "io/wording.h"

namespace onnxsat::cli {
namespace {

using io::printable;
using optimizer::Box;
using optimizer::Mention;
using optimizer::Region;

// Less than this many microseconds would print as 0.0.
constexpr double kLeastShown = 0.05;
constexpr std::size_t kRepeatsNamed = 3;

std::string saving_text(double saving) {
  if (std::abs(saving) < kLeastShown) return "the same modelled cost";
  return fmt::format("{} {} (modelled)", saving > 0 ? "saves" : "costs",
                     microseconds(std::abs(saving)));
}

std::string repeats_line(const optimizer::Repeated& group) {
  std::vector<std::string> places;
  for (const Region* region : std::span(group.regions).subspan(1)) {
    if (places.size() == kRepeatsNamed) break;
    if (!region->before.empty())
      places.push_back("'" + printable(region->before.back().name) + "'");
  }
  if (places.empty()) return "";
  const std::size_t more = group.regions.size() - 1 - places.size();
  return fmt::format("  and likewise at {}{}\n", fmt::join(places, ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

std::string group_text(const optimizer::Repeated& group, std::size_t most) {
  const Region& region = *group.regions[0];
  const std::string title =
      fmt::format("{} -> {}", operators_in(region.before), operators_in(region.after));
  std::string text = fmt::format(
      "{}{}: {}\n", Console::styled(printable(title), Tone::heading),
      group.regions.size() > 1 ? fmt::format(", in {} places", group.regions.size()) : "",
      saving_text(group.saving));
  for (std::size_t i = 0; i < region.steps.size() && i < most; ++i) {
    const optimizer::RuleStep& step = region.steps[i];
    const Tone tone = step.rule->tested.empty() ? Tone::good : Tone::warning;
    text += fmt::format("  {}. {} [{}]: {} => {}\n", i + 1, printable(step.rule->name),
                        Console::styled(optimizer::verdict_of(*step.rule), tone),
                        printable(to_string(step.matched)), printable(to_string(step.made)));
  }
  if (region.steps.size() > most)
    text += fmt::format("  ({} more steps)\n", region.steps.size() - most);
  return text + repeats_line(group) + "\n";
}

// Matches of one rule with one guard come together.
std::string held_back_text(std::span<const optimizer::Refusal> refusals) {
  if (refusals.empty()) return "";
  std::map<std::pair<std::string, std::string>, std::vector<const optimizer::Refusal*>> alike;
  for (const optimizer::Refusal& refusal : refusals)
    alike[{refusal.rule->name, refusal.guard}].push_back(&refusal);
  std::string text =
      Console::styled("Held back, since a guard is not proved for every size", Tone::heading);
  for (const auto& [key, group] : alike) {
    text += fmt::format("\n  {} needs {}\n    which is {}", printable(key.first),
                        printable(key.second), printable(why_held_back(*group[0])));
    std::set<std::string> shown;
    for (const optimizer::Refusal* refusal : group) {
      const std::string place = printable(to_string(std::span(&refusal->root, 1)));
      if (shown.insert(place).second) text += "\n    at " + place;
    }
  }
  return text + "\n\n";
}

Json mentions_json(std::span<const Mention> mentions) {
  Json list = Json::array();
  for (const Mention& node : mentions) {
    list.push_back({{"op", node.op}, {"name", node.name}});
    if (node.step > 0) list.back()["from_step"] = node.step;
  }
  return list;
}

Json boxes_json(std::span<const Box> boxes) {
  Json list = Json::array();
  for (const Box& box : boxes) {
    if (box.op.empty()) continue;
    list.push_back({{"op", box.op}, {"name", box.name}, {"type", box.type}, {"cost", box.time}});
  }
  return list;
}

std::vector<std::string> rule_cells(const optimizer::RuleRow& row, std::string_view indent) {
  return {fmt::format("{}{}", indent, printable(row.report.name)),
          fmt::to_string(row.report.matches), fmt::to_string(row.report.nodes_added),
          microseconds(row.report.seconds * 1e6), fmt::to_string(row.used)};
}

Json rule_json(const optimizer::RuleRow& row) {
  return {{"name", row.report.name},
          {"matches", row.report.matches},
          {"enodes_added", row.report.nodes_added},
          {"seconds", row.report.seconds},
          {"used", row.used}};
}

}  // namespace

std::string regions_text(std::span<const Region> regions, std::size_t most) {
  const std::vector<optimizer::Repeated> groups = group_alike(regions);
  std::string text;
  for (std::size_t i = 0; i < groups.size() && i < most; ++i) text += group_text(groups[i], most);
  if (groups.size() > most)
    text += fmt::format("({} more; --json and --report have them)\n", groups.size() - most);
  return text;
}

Json regions_json(std::span<const Region> regions) {
  Json list = Json::array();
  for (const Region& region : regions) {
    Json steps = Json::array();
    for (const optimizer::RuleStep& step : region.steps) {
      steps.push_back({{"rule", step.rule->name},
                       {"group", step.rule->group},
                       {"verdict", optimizer::verdict_of(*step.rule)},
                       {"matched", mentions_json(step.matched)},
                       {"made", mentions_json(step.made)}});
    }
    list.push_back({{"saving", region.saving},
                    {"before", boxes_json(region.before)},
                    {"after", boxes_json(region.after)},
                    {"steps", std::move(steps)}});
  }
  return list;
}

std::string explanation_text(const optimizer::Explanation& explanation) {
  std::string text = regions_text(explanation.regions);
  if (text.empty()) text = "No rule changed the main graph.\n\n";
  if (std::abs(explanation.initializers_saving) >= kLeastShown) {
    text = fmt::format("Weights that were listed as inputs -> constants: {}\n\n{}",
                       saving_text(explanation.initializers_saving), text);
  }
  if (std::abs(explanation.other_saving) >= kLeastShown) {
    text += fmt::format("Folded constants, shared nodes, bodies and layouts elsewhere: {}\n\n",
                        saving_text(explanation.other_saving));
  }
  return text + held_back_text(explanation.held_back);
}

Json explanation_json(const optimizer::Explanation& explanation) {
  Json held_back = Json::array();
  for (const optimizer::Refusal& refusal : explanation.held_back) {
    Json sizes = Json::object();
    for (const auto& [name, size] : refusal.breaking_sizes) sizes[name] = size;
    held_back.push_back({{"rule", refusal.rule->name},
                         {"op", refusal.root.op},
                         {"name", refusal.root.name},
                         {"guard", refusal.guard},
                         {"breaking_sizes", std::move(sizes)}});
  }
  return {{"regions", regions_json(explanation.regions)},
          {"initializers_saving", explanation.initializers_saving},
          {"other_saving", explanation.other_saving},
          {"held_back", std::move(held_back)}};
}

std::string rule_table_text(std::span<const optimizer::GroupRow> groups) {
  std::vector<std::vector<std::string>> rows = {{"group and rule", "matches", "e-nodes added",
                                                 "search time", "used", "modelled loss without"}};
  for (std::string& heading : rows[0]) heading = Console::styled(heading, Tone::heading);
  for (const optimizer::GroupRow& group : groups) {
    rows.push_back(rule_cells(group.total, ""));
    if (group.loss)
      rows.back().push_back((*group.loss < 0 ? "-" : "") + microseconds(std::abs(*group.loss)));
    for (const optimizer::RuleRow& rule : group.rules) rows.push_back(rule_cells(rule, "  "));
  }
  return table(rows, "lrrrrr") + "\n";
}

Json rule_table_json(std::span<const optimizer::GroupRow> groups) {
  Json list = Json::array();
  for (const optimizer::GroupRow& group : groups) {
    Json entry = rule_json(group.total);
    if (group.loss) entry["loss"] = *group.loss;
    for (const optimizer::RuleRow& rule : group.rules) entry["rules"].push_back(rule_json(rule));
    list.push_back(std::move(entry));
  }
  return list;
}

}  // namespace onnxsat::cli
