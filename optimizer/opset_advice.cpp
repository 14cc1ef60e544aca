#include "optimizer/opset_advice.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "io/error.h"
#include "optimizer/explain/draft.h"

namespace onnxsat::optimizer {
namespace {

// Each is the first or the last to have a fused operator or a runtime's optimization.
constexpr std::array kTelling = {14, 17, 18, 20, 21, 23};
constexpr double kClearlyCheaper = 0.95;

// The cheapest form in the e-graph that a newer opset can write. Nothing if it adds no way.
std::optional<tensor::Graph> upgraded(const Search& search, const frontend::Dialect& dialect,
                                      const cost::Context& context) {
  const tensor::Alternatives& alternatives = search.snapshot().alternatives();
  const tensor::Terms readable = frontend::readable_sizes(search.egraph().source());
  cost::SelectOptions options = search.select_options();
  const auto expressible = [&](std::uint32_t value, std::size_t way) {
    return is_expressible(alternatives, alternatives.values[value].ways[way], readable, dialect);
  };
  bool adds_a_way = false;
  for (std::uint32_t value = 0; value < alternatives.values.size() && !adds_a_way; ++value) {
    for (std::size_t way = 0; way < alternatives.values[value].ways.size(); ++way) {
      adds_a_way |= !options.allows(value, way) && expressible(value, way);
    }
  }
  if (!adds_a_way) return std::nullopt;
  options.allows = expressible;
  return search.snapshot().extract(cost::select(alternatives, context, options).choices).graph;
}

bool can_lower(const tensor::Graph& graph, const tensor::Model& origin,
               const frontend::Dialect& dialect) {
  try {
    frontend::lower(graph, origin, dialect);
  } catch (const Error&) {
    return false;
  }
  return true;
}

// Of the output in an opset that lacks some of its operators; infinite if there is no way.
double cost_when_spelled_out(const Optimization& optimization, const frontend::Dialect& dialect,
                             cost::Context context) try {
  context.sizes = optimization.after().sizes;
  const Options options{.ways_out = optimization.options().ways_out,
                        .oracle = optimization.options().oracle,
                        .context = context,
                        .dialect = dialect,
                        .exact = false};
  Search search(optimization.after().graph, optimization.output(), options, 0);
  search.run();
  const tensor::Graph graph = with_stand_ins(draft_of(search));
  return can_lower(graph, optimization.output(), dialect) ? cost::estimate(graph, context).total
                                                          : HUGE_VAL;
} catch (const Error&) {
  return HUGE_VAL;
}

}  // namespace

std::optional<OpsetAdvice> advise_opset(const Optimization& optimization) {
  const Options& options = optimization.options();
  const Figures& output = optimization.after();
  const double current = output.estimate.total;
  if (options.objective != cost::Objective::latency || options.context.timer || current <= 0 ||
      options.dialect.limits.any())
    return std::nullopt;
  OpsetAdvice best{0, kClearlyCheaper};
  for (const int opset : kTelling) {
    if (opset == options.dialect.opset) continue;
    frontend::Dialect dialect = options.dialect;
    dialect.opset = opset;
    cost::Context context = options.context;
    context.opset = opset;
    std::optional<tensor::Graph> graph;
    if (opset == kTelling.back() && opset > options.dialect.opset)
      graph = upgraded(optimization.search(), dialect, context);
    // Each graph has its own symbols for the sizes that depend on data.
    context.sizes = graph ? optimization.proposal().job().all_sizes : output.sizes;
    double ratio = cost::estimate(graph ? *graph : output.graph, context).total / current;
    if (ratio < best.ratio && !can_lower(output.graph, optimization.output(), dialect))
      ratio = cost_when_spelled_out(optimization, dialect, context) / current;
    if (ratio < best.ratio) best = {opset, ratio};
  }
  return best.opset != 0 ? std::optional(best) : std::nullopt;
}

}  // namespace onnxsat::optimizer
