#include "optimizer/report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "io/wording.h"
#include "optimizer/report/charts.h"
#include "optimizer/report/drawing.h"
#include "optimizer/report/markup.h"

namespace onnxsat::optimizer {
namespace {

// These keep the page small whatever the model's size.
constexpr std::size_t kRegionBytes = 1'200'000;
constexpr std::size_t kFurtherBytes = 300'000;
constexpr std::size_t kMostSteps = 200;
constexpr std::size_t kMostRefusals = 100;
constexpr std::size_t kMostColumns = 600;
// More than these are folded away.
constexpr std::size_t kOpenRegions = 8;
constexpr std::size_t kOpenSteps = 6;

std::string text(std::string_view raw) { return escaped(shortened(raw, kMostColumns)); }

std::string code(std::string_view raw) { return "<code>" + text(raw) + "</code>"; }

std::string tag(std::string_view word) {
  return fmt::format(R"(<span class="tag {0}">{0}</span>)", word);
}

std::string section(std::string_view heading, std::string_view lead, std::string_view body) {
  return fmt::format("<section><h2>{}</h2><p class=\"faint\">{}</p>\n{}</section>\n", heading, lead,
                     body);
}

std::string folded(std::string_view summary, std::string_view body) {
  return fmt::format("<details><summary>{}</summary>{}</details>", summary, body);
}

std::string row(const std::vector<std::string>& cells, std::string_view kind = "td") {
  std::string html = "<tr>";
  for (const std::string& cell : cells) html += fmt::format("<{0}>{1}</{0}>", kind, cell);
  return html + "</tr>\n";
}

std::string ratio(double value, double whole) {
  return whole > 0 ? fmt::format("{:.3f}×", value / whole) : "–";
}

std::string saving_text(double saving) {
  const std::string amount = duration(std::abs(saving));
  return amount == "0" ? "no change in cost" : (saving > 0 ? "saves " : "costs ") + amount;
}

std::string tiles(const ReportContents& contents) {
  const Figures& before = contents.optimization->before();
  const Figures& after = contents.optimization->after();
  const auto tile = [](std::string_view name, std::string_view value, std::string_view note) {
    return fmt::format(R"(<div class="tile"><span class="faint">{}</span><b>{}</b>)"
                       R"(<span class="faint">{}</span></div>)",
                       name, value, note);
  };
  const verify::CheckResult& check = contents.optimization->check();
  return R"(<div class="tiles">)" +
         tile("Cost " + tag("modelled"), ratio(after.estimate.total, before.estimate.total),
              duration(before.estimate.total) + " → " + duration(after.estimate.total)) +
         tile("Latency " + tag("measured"), contents.measured ? ratio(*contents.measured, 1) : "–",
              contents.measured ? "of the input's" : "not timed in this run") +
         tile("Operators", fmt::format("{} → {}", before.nodes, after.nodes),
              io::byte_size(before.bytes) + " → " + io::byte_size(after.bytes)) +
         tile("Numeric check",
              fmt::format(R"(<span class="{0}">{0}</span>)", to_string(check.status)),
              check.trials > 0 ? fmt::format("largest difference {:.2g}", check.max_abs_error)
                               : "see below") +
         "</div>\n";
}

std::string steps_html(std::span<const RuleStep> steps) {
  std::string items;
  for (const RuleStep& step : steps.first(std::min(steps.size(), kMostSteps))) {
    items += fmt::format(R"(<li><code title="{}">{}</code> {} {} ⇒ {}</li>)",
                         text(step.rule->description), text(step.rule->name),
                         tag(verdict_of(*step.rule)), text(to_string(step.matched)),
                         text(to_string(step.made)));
  }
  if (steps.size() > kMostSteps) items += "<li>… <code>--explain</code> lists the rest.</li>";
  const std::string list = "<ol>" + items + "</ol>";
  return steps.size() > kOpenSteps ? folded(fmt::format("{} steps", steps.size()), list) : list;
}

std::string region_html(const Repeated& group) {
  const Region& region = *group.regions[0];
  const std::size_t count = group.regions.size();
  return fmt::format(
      "<article><h3>{} → {}</h3><span class=\"faint\">{}{} {}</span>"
      "<div class=\"sides\">{}{}</div>{}</article>\n",
      text(operators_in(region.before)), text(operators_in(region.after)),
      count > 1 ? fmt::format("<b>{} places</b>, one shown. Together: ", count) : "",
      saving_text(group.saving), tag("modelled"), region_figure(region.before, "before"),
      region_figure(region.after, "after"), steps_html(region.steps));
}

std::string regions_html(std::span<const Region> regions, std::size_t open, std::size_t bytes) {
  const std::vector<Repeated> groups = group_alike(regions);
  std::string first;
  std::string rest;
  std::size_t shown = 0;
  for (; shown < groups.size() && first.size() + rest.size() < bytes; ++shown)
    (shown < open ? first : rest) += region_html(groups[shown]);
  if (!rest.empty()) first += folded(fmt::format("{} more that save less", shown - open), rest);
  if (shown == groups.size()) return first;
  return first + fmt::format("<p>{} more are left out; <code>--json</code> has them.</p>",
                             groups.size() - shown);
}

std::string changes_section(const Explanation& explanation) {
  std::string body = regions_html(explanation.regions, kOpenRegions, kRegionBytes);
  if (body.empty()) body = "<p>No rule changed the main graph.</p>";
  if (explanation.initializers_saving != 0) {
    body = fmt::format(
        "<article><h3>Weights that were listed as inputs → constants</h3><span class=\"faint\">{} "
        "{} before any rule, since the runtime can now prepare them</span></article>\n{}",
        saving_text(explanation.initializers_saving), tag("modelled"), body);
  }
  body += fmt::format(
      "<article>Folded constants, shared nodes, bodies and layouts elsewhere: {} {}"
      "</article>",
      saving_text(explanation.other_saving), tag("modelled"));
  return section("What changed",
                 "Each region before and after, without its weights, and the rules that lead from "
                 "the one to the other. A node without a time runs inside another's kernel.",
                 body);
}

std::string contenders_table(std::span<const Contender> contenders, double original) {
  if (contenders.empty()) return "";
  const bool timed = std::ranges::any_of(
      contenders, [](const Contender& contender) { return contender.measured.has_value(); });
  std::vector<std::string> headings = {"", "cost " + tag("modelled"), "of the input's"};
  if (timed) headings.push_back("latency, of the input's " + tag("measured"));
  std::string html = "<table>" + row(headings, "th");
  for (const Contender& contender : contenders) {
    std::vector cells = {text(contender.name), duration(contender.cost),
                         ratio(contender.cost, original)};
    if (timed) cells.push_back(contender.measured ? ratio(*contender.measured, 1) : "–");
    html += row(cells);
  }
  return html + "</table>";
}

std::string orders_section(const Comparison& comparison, std::span<const Contender> contenders) {
  const std::string lead = fmt::format(
      "The same rules and costs as destructive passes, one for each of {} groups, in {} {} orders. "
      "<br>A larger dot is more orders; ▲ marks the conventional one.",
      comparison.groups().size(), comparison.tried_all_orders() ? "all" : "a sample of",
      comparison.order_count());
  const std::string measured = measured_verdict(contenders);
  std::string body = spread_chart(comparison);
  body += fmt::format(R"(<p><b>{}</b><br><span class="faint">Best order ({}):</span> {}</p>)",
                      text(measured.empty() ? comparison.verdict() : measured),
                      to_string(comparison.best().policy), code(to_string(comparison.best())));
  if (comparison.saturation_wins()) body += "<p>" + text(comparison.difference()) + "</p>";
  body += contenders_table(contenders, comparison.original_cost());
  if (const std::vector<Region> further = comparison.further(); !further.empty())
    body += folded("What the best order left undone", regions_html(further, 3, kFurtherBytes));
  return section("Pass orders against saturation " + tag("modelled"), lead, body);
}

std::string search_section(const Search& search, std::span<const GroupRow> groups) {
  std::uint32_t loaded = 0;
  while (search.egraph().is_original(rules::NodeId{loaded})) ++loaded;
  const bool weighed = !groups.empty() && groups[0].loss;
  std::vector<std::string> headings = {"group and rule", "matches", "e-nodes added",
                                       "search time " + tag("measured"), "used"};
  if (weighed) headings.push_back("loss without " + tag("modelled"));
  std::string rows = row(headings, "th");
  const auto add = [&](std::string name, const RuleRow& rule, std::string loss) {
    std::vector cells = {std::move(name), fmt::to_string(rule.report.matches),
                         fmt::to_string(rule.report.nodes_added),
                         duration(rule.report.seconds * 1e6), fmt::to_string(rule.used)};
    if (weighed) cells.push_back(std::move(loss));
    rows += row(cells);
  };
  for (const GroupRow& group : groups) {
    add("<b>" + text(group.total.report.name) + "</b>", group.total,
        duration(group.loss.value_or(0)));
    for (const RuleRow& rule : group.rules) add("&emsp;" + code(rule.report.name), rule, "");
  }
  const std::string lead = fmt::format(
      "Stopped after {} iterations: {}. Extraction is proved within {:.2g}% of its optimum.",
      search.report().iterations.size(), search.stop_reason(), 100 * search.selection().gap);
  return section("How the e-graph grew", lead,
                 growth_chart(search.report(), loaded) +
                     folded("What each rule did", "<table>" + rows + "</table>"));
}

std::string held_back_section(std::span<const Refusal> refusals) {
  if (refusals.empty()) return "";
  std::string rows = row({"rule", "at", "needs", "which is"}, "th");
  for (const Refusal& refusal : refusals.first(std::min(refusals.size(), kMostRefusals))) {
    rows += row({code(refusal.rule->name), text(to_string(std::span(&refusal.root, 1))),
                 code(refusal.guard), text(why_held_back(refusal))});
  }
  const std::string table = R"(<table class="prose">)" + rows + "</table>";
  const std::string count =
      fmt::format("{} of {}", std::min(refusals.size(), kMostRefusals), refusals.size());
  return section("Held back", "Matches whose guard is not proved for every run-time size.",
                 refusals.size() > kOpenSteps ? folded("Show " + count, table) : table);
}

std::string check_section(const Optimization& optimization) {
  const verify::CheckResult& check = optimization.check();
  std::string body = fmt::format(R"(<p><b class="{0}">{0}</b>)", to_string(check.status));
  if (check.trials > 0) {
    body += fmt::format(" on {} input{}; the largest difference is {:.2g}", check.trials,
                        check.trials == 1 ? "" : "s", check.max_abs_error);
  }
  if (!check.message.empty()) body += ": " + text(check.message);
  for (const std::string& note : check.notes) body += "<br>" + text(note);
  for (const Fallback& fallback : optimization.fallbacks()) body += "<br>" + text(fallback.message);
  return section("Numeric check", "The input and the result, run on the same data.", body + "</p>");
}

std::string subtitle(const Optimization& optimization) {
  const cost::Context& context = optimization.options().context;
  std::string line = fmt::format("onnxsat report for the target {}, on {} thread{}",
                                 cost::name_of(*context.profile), context.threads,
                                 context.threads == 1 ? "" : "s");
  for (const auto& [name, size] : context.sizes) line += fmt::format(", {}={}", name, size);
  return text(line) +
         ". A modelled figure is an estimate for the target; a measured one was timed.";
}

}  // namespace

std::string measured_verdict(std::span<const Contender> contenders) {
  // Paired timings of one model against itself differ by up to so much.
  constexpr double kTimingNoise = 0.03;
  const auto best = std::ranges::find_if(contenders, &Contender::is_best_order);
  if (best == contenders.end()) return "";
  const Contender& saturation = contenders.back();
  if (!best->measured || !saturation.measured) return "";
  const double change = *saturation.measured / *best->measured - 1;
  const std::string modelled =
      fmt::format("its modelled cost is {:.3f} of that order's.", saturation.cost / best->cost);
  if (std::abs(change) <= kTimingNoise)
    return "Measured, saturation ties with the best order; " + modelled;
  return fmt::format("Measured, saturation is {:.3g}% {} than the best order; {}",
                     100 * std::abs(change), change < 0 ? "faster" : "slower", modelled);
}

std::string html_report(const ReportContents& contents) {
  const Optimization& optimization = *contents.optimization;
  const Explanation explanation = explain(optimization);
  std::string page = page_head(contents.model_name) +
                     fmt::format("<p class=\"faint\">{}</p>\n", subtitle(optimization));
  page += tiles(contents);
  page +=
      section("Where the time goes " + tag("modelled"),
              R"(By kernel: <span class="key">before</span> <span class="key after">after</span>)",
              time_chart(optimization.before().estimate, optimization.after().estimate));
  if (contents.comparison != nullptr)
    page += orders_section(*contents.comparison, contents.contenders);
  page += changes_section(explanation);
  page += held_back_section(explanation.held_back);
  page += search_section(optimization.search(), contents.groups);
  page += check_section(optimization);
  return page + "</body></html>\n";
}

}  // namespace onnxsat::optimizer
