#include "optimizer/report/charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "optimizer/report/markup.h"

namespace onnxsat::optimizer {
namespace {

constexpr double kWidth = 1000;
constexpr std::size_t kMostBars = 7;

std::string chart(double height, std::string_view name, const std::string& body) {
  return fmt::format(
      R"(<svg class="chart" role="img" aria-label="{}" viewBox="0 0 {} {}">{}</svg>)", name, kWidth,
      height, body);
}

// `content` is escaped already.
std::string label(double x, double y, std::string_view anchor, std::string_view content,
                  std::string_view style = "") {
  return fmt::format(R"(<text class="{}" x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", style,
                     x, y, anchor, content);
}

std::string line(double x1, double y1, double x2, double y2, std::string_view style) {
  return fmt::format(R"(<path class="{}" d="M{:.1f} {:.1f}L{:.1f} {:.1f}"/>)", style, x1, y1, x2,
                     y2);
}

// Maps values from `low` to `high` onto pixels from `start` to `end`.
struct Scale {
  double low, high, start, end;

  double operator()(double value) const {
    return start + (end - start) * (high > low ? (value - low) / (high - low) : 0);
  }

  // Round values, at least `least_step` apart.
  [[nodiscard]] std::vector<double> ticks(double least_step = 0) const {
    const double rough = std::max((high - low) / 7, least_step);
    if (!(rough > 0) || !std::isfinite(rough)) return {};
    const double power = std::pow(10, std::floor(std::log10(rough)));
    double step = 10 * power;
    for (const double factor : {5, 2, 1}) step = factor * power >= rough ? factor * power : step;
    std::vector<double> values;
    const double first = std::ceil(low / step);
    for (int i = 0; (first + i) * step <= high; ++i) values.push_back((first + i) * step);
    return values;
  }
};

struct Bars {
  std::string name;
  double before = 0;
  double after = 0;
};

std::vector<Bars> bars_of(const cost::Estimate& before, const cost::Estimate& after) {
  std::map<std::string, Bars> by_name;
  for (const cost::OperatorCost& entry : before.operators) by_name[entry.name].before = entry.time;
  for (const cost::OperatorCost& entry : after.operators) by_name[entry.name].after = entry.time;
  std::vector<Bars> bars;
  for (const auto& [name, times] : by_name) bars.push_back({name, times.before, times.after});
  std::ranges::stable_sort(bars, std::greater{},
                           [](const Bars& pair) { return std::max(pair.before, pair.after); });
  while (bars.size() > kMostBars) {
    const Bars last = bars.back();
    bars.pop_back();
    bars.back() = {"all others", bars.back().before + last.before, bars.back().after + last.after};
  }
  return bars;
}

// Pipelines that fall on nearly the same spot are one larger dot.
std::string dots(const Comparison& comparison, Policy policy, const Scale& x, double y) {
  std::map<long, std::vector<const Pipeline*>> spots;
  std::string marks;
  for (const Pipeline& pipeline : comparison.pipelines()) {
    if (pipeline.policy != policy) continue;
    spots[std::lround(x(pipeline.cost) / 3)].push_back(&pipeline);
    if (pipeline.kind != OrderKind::conventional) continue;
    marks =
        fmt::format(R"(<path class="usual" d="M{:.1f} {}l5 8h-10z"/>)", x(pipeline.cost), y + 13);
  }
  for (const auto& [spot, pipelines] : spots) {
    const double radius = std::min(2.5 + 1.8 * std::sqrt(pipelines.size()), 12.0);
    marks += fmt::format(R"(<circle class="order" cx="{:.1f}" cy="{}" r="{:.1f}"><title>)"
                         "{} of the orders: about {}</title></circle>",
                         x(pipelines[0]->cost), y, radius, pipelines.size(),
                         duration(pipelines[0]->cost));
  }
  return marks;
}

}  // namespace

std::string time_chart(const cost::Estimate& before, const cost::Estimate& after) {
  constexpr double kLeft = 230;
  constexpr double kRow = 34;
  const std::vector<Bars> bars = bars_of(before, after);
  Scale length{0, 0, 0, kWidth - kLeft - 80};
  for (const Bars& pair : bars) length.high = std::max({length.high, pair.before, pair.after});
  const auto bar = [&](double y, double time, std::string_view tone) {
    return fmt::format(R"(<rect class="{}" x="{}" y="{}" width="{:.1f}" height="12" rx="2"/>)",
                       tone, kLeft, y, length(time)) +
           label(kLeft + length(time) + 6, y + 10, "start", duration(time), "small");
  };
  std::string body;
  double y = 2;
  for (const Bars& pair : bars) {
    body += label(kLeft - 10, y + 17, "end", escaped(shortened(pair.name, 28)));
    body += bar(y, pair.before, "before") + bar(y + 14, pair.after, "after");
    y += kRow;
  }
  return chart(y, "Modelled time by operator", body);
}

std::string growth_chart(const egraph::RunReport& report, std::size_t loaded) {
  std::vector<double> nodes = {static_cast<double>(loaded)};
  std::vector<double> classes = nodes;
  for (const egraph::IterationReport& iteration : report.iterations) {
    nodes.push_back(static_cast<double>(iteration.nodes));
    classes.push_back(static_cast<double>(iteration.classes));
  }
  const Scale x{0, static_cast<double>(report.iterations.size()), 60, kWidth - 130};
  const Scale y{0, 1.08 * std::ranges::max(nodes), 180, 8};
  std::string body = label(kWidth - 118, 200, "start", "iteration", "small");
  for (const double tick : y.ticks(1)) {
    body += line(x.start, y(tick), x.end, y(tick), "grid");
    body += label(x.start - 8, y(tick) + 4, "end", fmt::to_string(tick), "small");
  }
  for (const double tick : x.ticks(1))
    body += label(x(tick), 200, "middle", fmt::to_string(tick), "small");
  const auto curve = [&](const std::vector<double>& sizes, std::string_view tone) {
    std::string points;
    for (std::size_t i = 0; i < sizes.size(); ++i)
      points += fmt::format("{:.1f},{:.1f} ", x(static_cast<double>(i)), y(sizes[i]));
    return fmt::format(R"(<polyline class="{}" points="{}"/>)", tone, points);
  };
  const double top = y(nodes.back()) + 4;
  body += curve(classes, "before") + curve(nodes, "after");
  body += label(x.end + 8, top, "start", fmt::format("{} e-nodes", nodes.back()), "after");
  body += label(x.end + 8, std::max(y(classes.back()) + 4, top + 16), "start",
                fmt::format("{} e-classes", classes.back()));
  return chart(208, "The e-graph's size by iteration", body);
}

std::string spread_chart(const Comparison& comparison) {
  constexpr double kTop = 40;
  constexpr double kRow = 48;
  constexpr double kBottom = kTop + kRow * kAllPolicies.size();
  const double input = comparison.original_cost();
  const double saturation = comparison.saturation_cost();
  const double low = std::min({input, saturation, comparison.best().cost});
  double high = std::max(input, saturation);
  for (const Pipeline& pipeline : comparison.pipelines()) high = std::max(high, pipeline.cost);
  const double margin = std::max(0.05 * (high - low), 0.005 * high);
  const Scale x{std::max(low - margin, 0.0), high + margin, 290, kWidth - 70};

  std::string body;
  for (const double tick : x.ticks()) {
    body += line(x(tick), kTop, x(tick), kBottom, "grid");
    body += label(x(tick), kBottom + 16, "middle", duration(tick), "small");
  }
  body += line(x(input), 34, x(input), kBottom, "mark before");
  body += label(x(input), 30, "middle", "input " + duration(input));
  body += line(x(saturation), 16, x(saturation), kBottom, "mark after");
  body += label(x(saturation), 12, "middle", "saturation " + duration(saturation), "after");
  double y = kTop + kRow / 2 - 4;
  for (const Policy policy : kAllPolicies) {
    body += label(x.start - 20, y - 2, "end", to_string(policy));
    body += label(x.start - 20, y + 13, "end", describe(policy), "small");
    body += dots(comparison, policy, x, y);
    y += kRow;
  }
  return chart(kBottom + 22, "Modelled cost of each pass order", body);
}

}  // namespace onnxsat::optimizer
