#include "cli/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/check_output.h"
#include "cli/limits_output.h"
#include "cli/placement.h"
#include "cost/target/profile.h"
#include "io/wording.h"
#include "runtime/runner.h"

namespace onnxsat::cli {
namespace {

using optimizer::Figures;
using optimizer::Optimization;
using Rows = std::vector<std::vector<std::string>>;

constexpr std::size_t kChangesShown = 10;
constexpr std::size_t kLineWidth = 100;
// A smaller modelled gain does not show in a measurement.
constexpr double kNoticeableGain = 0.01;
constexpr double kLargeShare = 0.05;

std::string ratio(double before, double after) {
  return before > 0 ? fmt::format("{:.2f}x", after / before) : "";
}

// The operators whose number changed most.
Rows operator_rows(const Figures& before, const Figures& after) {
  std::map<std::string, std::pair<std::int64_t, std::int64_t>> counts;
  for (const auto& [name, count] : before.operators) counts[name].first = count;
  for (const auto& [name, count] : after.operators) counts[name].second = count;
  std::vector<std::pair<std::int64_t, std::string>> changed;
  for (const auto& [name, count] : counts) {
    if (count.first != count.second)
      changed.emplace_back(-std::abs(count.first - count.second), name);
  }
  std::ranges::sort(changed);
  Rows rows;
  for (const auto& [change, name] : changed) {
    if (rows.size() == kChangesShown) {
      rows.push_back({fmt::format("  ({} more)", changed.size() - kChangesShown)});
      break;
    }
    rows.push_back({"  " + io::printable(name), fmt::to_string(counts[name].first),
                    fmt::to_string(counts[name].second)});
  }
  return rows;
}

std::string labelled(std::string_view label, const std::vector<std::string>& items) {
  constexpr std::size_t kIndent = 8;
  std::string text = fmt::format("{:<{}}", label, kIndent);
  std::size_t column = kIndent;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) {
      const bool wraps = column + items[i].size() + 3 > kLineWidth;
      text += wraps ? ",\n" + std::string(kIndent, ' ') : ", ";
      column = wraps ? kIndent : column + 2;
    }
    text += items[i];
    column += items[i].size();
  }
  return text + "\n";
}

std::string rules_line(const Optimization& optimization) {
  std::vector<std::pair<int, std::string>> ranked;
  for (const auto& [name, count] : optimization.rules_used()) ranked.emplace_back(-count, name);
  std::ranges::sort(ranked);
  std::vector<std::string> items;
  for (const auto& [count, name] : ranked)
    items.push_back(fmt::format("{} x{}", io::printable(name), -count));
  if (items.empty()) items.emplace_back("none");
  return labelled("rules", items);
}

struct StepCounts {
  int proved = 0;
  int tested = 0;
};

StepCounts count_steps(const Optimization& optimization) {
  StepCounts counts;
  for (const auto& [name, count] : optimization.rules_used()) {
    const auto is_tested = [&](const rules::Rule* rule) {
      return rule->name == name && !rule->tested.empty();
    };
    (std::ranges::any_of(optimization.search().rules(), is_tested) ? counts.tested
                                                                   : counts.proved) += count;
  }
  return counts;
}

std::string steps_line(const Optimization& optimization) {
  const auto [proved, tested] = count_steps(optimization);
  if (proved + tested == 0) return "";
  return labelled("steps",
                  {fmt::format("{} proved", proved), fmt::format("{} only tested", tested)});
}

std::string search_line(const optimizer::Search& search) {
  const double gap = search.selection().gap;
  return labelled("search",
                  {fmt::format("{}{} at {} e-nodes", search.is_saturated() ? "" : "stopped by the ",
                               search.stop_reason(), search.egraph().engine().node_count()),
                   gap < 1e-6 ? "extraction optimal"
                              : fmt::format("extraction within {:.2g}% of optimal", 100 * gap)});
}

std::string no_gain_line(const Optimization& optimization) {
  const cost::Estimate& estimate = optimization.after().estimate;
  const bool gains = estimate.total < optimization.before().estimate.total * (1 - kNoticeableGain);
  if (gains || estimate.total <= 0 || optimization.options().objective != cost::Objective::latency)
    return "";
  const bool loses = estimate.total > optimization.before().estimate.total * (1 + kLargeShare);
  std::vector<std::string> items = {fmt::format("{} on this target; the modelled time is in",
                                                loses ? "slower than the input" : "no real gain")};
  for (const cost::OperatorCost& entry : estimate.operators) {
    if (items.size() > 3 || entry.time < kNoticeableGain * estimate.total) break;
    items.push_back(
        fmt::format("{} {:.0f}%", io::printable(entry.name), 100 * entry.time / estimate.total));
  }
  if (items.size() > 1) items[1] = items[0] + " " + items[1];
  items.erase(items.begin());
  return items.empty() ? "" : labelled("speed", items);
}

std::string unmodelled_line(const Optimization& optimization) {
  const Figures& figures = optimization.after();
  std::vector<std::string> items;
  for (const cost::OperatorCost& entry :
       optimizer::unmodelled_costs(figures, optimization.before())) {
    const double share = entry.time / figures.estimate.total;
    if (share < kLargeShare) break;
    items.push_back(fmt::format("{} {:.0f}%", io::printable(entry.name), 100 * share));
  }
  if (items.empty()) return "";
  items[0].insert(0, "no rule sees into this much of the modelled time: ");
  return labelled("opaque", items);
}

const std::string& timed_in(const Optimization& optimization) {
  return optimization.options().context.runner->identity().description;
}

std::string tuning_line(const Optimization& optimization) {
  const optimizer::Tuning& tuning = optimization.tuning();
  if (!optimization.options().tune_on) return "";
  if (tuning.ratios.empty()) return "tune    no candidate could be timed; kept the input's form\n";
  const std::string kept = tuning.kept
                               ? fmt::format("the one at {:.3f}", tuning.ratios[*tuning.kept])
                               : "the input's form";
  const std::string_view yardstick = tuning.leaves_input_out ? "the first allowed form's latency"
                                     : optimization.initializers_frozen() > 0
                                         ? "the input's latency with constant initializers"
                                         : "the input's latency";
  return fmt::format("tune    measured {:.3f} of {} in {}; kept {}\n",
                     fmt::join(tuning.ratios, ", "), yardstick,
                     io::printable(timed_in(optimization)), kept);
}

// What ties a result to the float32 kernels of its target.
struct Spelling {
  std::vector<std::string> rules;
  // ONNX Runtime's own, of which the input has fewer.
  std::vector<std::string> operators;

  [[nodiscard]] bool is_plain() const { return rules.empty() && operators.empty(); }
};

Spelling spelling_of(const Optimization& optimization) {
  const std::vector<std::string>& spellings = optimization.options().context.profile->spellings;
  const std::map<std::string, int> used = optimization.rules_used();
  Spelling spelling;
  for (const rules::Rule* rule : optimization.options().rules) {
    const bool respells = std::ranges::contains(spellings, rule->group) ||
                          std::ranges::contains(spellings, rule->name);
    if (respells && used.contains(rule->name)) spelling.rules.push_back(rule->name);
  }
  std::map<std::string, std::int64_t> before = optimization.before().operators;
  for (const auto& [name, count] : optimization.after().operators) {
    if (name.starts_with("com.microsoft.") && count > before[name])
      spelling.operators.push_back(name);
  }
  return spelling;
}

// Empty if it is for no one runtime.
std::string runtime_spelled_for(const Optimization& optimization, const Spelling& spelling) {
  if (!spelling.operators.empty()) return "onnxruntime";
  return cost::runtime_of(*optimization.options().context.profile);
}

std::string spelling_line(const Optimization& optimization) {
  const Spelling spelling = spelling_of(optimization);
  if (spelling.is_plain()) return "";
  const std::string runtime = runtime_spelled_for(optimization, spelling);
  const optimizer::Options& options = optimization.options();
  const std::string_view without = options.dialect.runtime_ops ? " without --runtime-ops"
                                   : options.tune_on           ? " without --tune"
                                                               : "";
  return labelled(
      "spelled",
      {fmt::format("for {} in float32; to quantize or convert it, pass --target portable{}",
                   runtime.empty() ? "this target" : io::printable(runtime), without)});
}

Json spelling_json(const Optimization& optimization) {
  const Spelling spelling = spelling_of(optimization);
  if (spelling.is_plain()) return nullptr;
  const std::string runtime = runtime_spelled_for(optimization, spelling);
  return {{"runtime", runtime.empty() ? Json() : Json(runtime)},
          {"rules", spelling.rules},
          {"operators", spelling.operators}};
}

verify::CheckResult shown_check(const Optimization& optimization) {
  if (!optimization.options().check) return {.message = "--no-check was given"};
  return optimization.check();
}

}  // namespace

std::string summary_text(const Optimization& optimization) {
  const Figures& before = optimization.before();
  const Figures& after = optimization.after();
  const auto bytes_row = [](std::string label, std::int64_t a, std::int64_t b) -> Rows::value_type {
    return {std::move(label), io::byte_size(a), io::byte_size(b),
            ratio(static_cast<double>(a), static_cast<double>(b))};
  };
  Rows rows = {
      {"", Console::styled("before", Tone::heading), Console::styled("after", Tone::heading)},
      {"operators", fmt::to_string(before.nodes), fmt::to_string(after.nodes)}};
  rows.append_range(operator_rows(before, after));
  rows.push_back(bytes_row("size", before.bytes, after.bytes));
  rows.push_back({cost_label(optimization.options().context), microseconds(before.estimate.total),
                  microseconds(after.estimate.total),
                  ratio(before.estimate.total, after.estimate.total)});
  for (const auto& [position, cost] : std::views::enumerate(optimization.sample_costs())) {
    const double was = optimization.proposal().job().samples[position].cost_before;
    rows.push_back({fmt::format("  with --inputs number {}", position + 2), microseconds(was),
                    microseconds(cost), ratio(was, cost)});
  }
  if (optimization.options().objective == cost::Objective::memory) {
    rows.push_back(
        bytes_row("modelled peak memory", before.estimate.peak_memory, after.estimate.peak_memory));
  }
  return table(rows, "lrrr") + "\n" + no_gain_line(optimization) + unmodelled_line(optimization) +
         limits_line(optimization) + placement_line(after) + spelling_line(optimization) +
         rules_line(optimization) + steps_line(optimization) + search_line(optimization.search()) +
         labelled("check", {describe(shown_check(optimization))}) + tuning_line(optimization);
}

Json summary_json(const Optimization& optimization) {
  const Figures& before = optimization.before();
  const Figures& after = optimization.after();
  const optimizer::Search& search = optimization.search();
  std::string reason(search.stop_reason());
  std::ranges::replace(reason, ' ', '_');
  const auto pair = [](const auto& a, const auto& b) { return Json{{"before", a}, {"after", b}}; };
  Json result = {{"target", cost::name_of(*optimization.options().context.profile)},
                 {"nodes", pair(before.nodes, after.nodes)},
                 {"operators", pair(before.operators, after.operators)},
                 {"bytes", pair(before.bytes, after.bytes)},
                 {"cost", pair(before.estimate.total, after.estimate.total)},
                 {"peak_memory", pair(before.estimate.peak_memory, after.estimate.peak_memory)},
                 {"saturation",
                  {{"stop_reason", reason},
                   {"enodes", search.egraph().engine().node_count()},
                   {"eclasses", search.egraph().engine().class_count()},
                   {"iterations", search.report().iterations.size()}}},
                 {"rules_used", optimization.rules_used()},
                 {"check", to_json(shown_check(optimization))},
                 {"fallbacks", fallbacks_json(optimization)}};
  const auto [proved, tested] = count_steps(optimization);
  result["steps"] = {{"proved", proved}, {"tested", tested}};
  result["spelled_for"] = spelling_json(optimization);
  result["cost"]["gap"] = search.selection().gap;
  for (const auto& [sample, cost] :
       std::views::zip(optimization.proposal().job().samples, optimization.sample_costs())) {
    result["further_costs"].push_back(pair(sample.cost_before, cost));
  }
  result["sizes"] = optimization.proposal().job().given_context.sizes;
  result["unmodelled"] = Json::object();
  for (const cost::OperatorCost& entry : optimizer::unmodelled_costs(after, before))
    result["unmodelled"][entry.name] = entry.time;
  if (!placement_line(after).empty()) result["placement"] = placement_json(after);
  if (optimization.options().tune_on) {
    const auto& [ratios, kept, leaves_input_out, refusals] = optimization.tuning();
    result["tuning"] = {{"ratios", ratios},
                        {"kept", kept ? Json(*kept) : Json()},
                        {"runner", timed_in(optimization)},
                        {"against", leaves_input_out ? "first" : "input"},
                        {"refusals", refusals}};
  }
  return result;
}

Json fallbacks_json(const Optimization& optimization) {
  Json list = Json::array();
  for (const auto& [rule, node, message] : optimization.fallbacks())
    list.push_back({{"rule", rule}, {"node", node}, {"message", message}});
  return list;
}

void warn_if_unchecked(const Optimization& optimization, Console& console) {
  if (optimization.options().check && optimization.check().status == verify::CheckStatus::skipped)
    console.warn("the result is not checked: " + optimization.check().message);
}

}  // namespace onnxsat::cli
