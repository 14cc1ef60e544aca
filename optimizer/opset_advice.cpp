#include "optimizer/opset_advice.h"

#include <algorithm>
#include <array>

#include "io/error.h"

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

}  // namespace

std::optional<OpsetAdvice> advise_opset(const Optimization& optimization) {
  const Options& options = optimization.options();
  const Figures& output = optimization.after();
  const double current = output.estimate.total;
  if (options.objective != cost::Objective::latency || options.context.timer || current <= 0)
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
    tensor::Graph respelled = output.graph;
    frontend::decompose(respelled, dialect);
    // Each graph has its own symbols for the sizes that depend on data.
    context.sizes = graph ? optimization.proposal().job().all_sizes : output.sizes;
    const double ratio = cost::estimate(graph ? *graph : respelled, context).total / current;
    if (ratio < best.ratio && can_lower(respelled, optimization.output(), dialect))
      best = {opset, ratio};
  }
  return best.opset != 0 ? std::optional(best) : std::nullopt;
}

}  // namespace onnxsat::optimizer
