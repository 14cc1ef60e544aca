#include "optimizer/size_advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "frontend/lower.h"
#include "io/error.h"

namespace onnxsat::optimizer {
namespace {

using FixedSizes = std::map<std::string, std::int64_t>;

constexpr double kWorthFixing = 0.95;
constexpr double kClearLoss = 1.02;
// A dimension stays dynamic if fixing it adds less.
constexpr double kNegligibleShare = 0.01;
constexpr std::size_t kMostDimensionsTried = 6;

tensor::Term fixed_size(tensor::Term size, const FixedSizes& fixed) {
  const auto found = size.as_integer() ? fixed.end() : fixed.find(size.name());
  return found != fixed.end() ? found->second : size;
}

double ratio_with(const Optimization& optimization, const FixedSizes& fixed) {
  tensor::Model model = optimization.output();
  for (const tensor::ValueId input : model.graph.inputs) {
    auto& shape = model.graph[input].type.shape;
    if (!shape) continue;
    for (tensor::Term& size : *shape) size = fixed_size(size, fixed);
  }
  return optimization.figures(model).estimate.total / optimization.after().estimate.total;
}

// A dimension follows its name into other inputs, so each is given once.
std::vector<std::string> as_input_shapes(const tensor::Graph& graph, const FixedSizes& fixed) {
  std::vector<std::string> shapes;
  std::set<std::string> given;
  for (const tensor::ValueId input : graph.inputs) {
    std::vector<std::string> sizes;
    const std::size_t before = given.size();
    for (const tensor::Term size : graph[input].type.shape.value_or(tensor::Shape())) {
      const tensor::Term settled = fixed_size(size, fixed);
      if (settled != size) given.insert(size.name());
      sizes.push_back(fmt::to_string(settled.as_integer().value_or(-1)));
    }
    if (given.size() > before)
      shapes.push_back(fmt::format("{}:{}", graph[input].name, fmt::join(sizes, ",")));
  }
  return shapes;
}

double cost_at_multiple(const Figures& figures, cost::Context context, std::int64_t factor) {
  context.sizes = figures.sizes;
  for (auto& [name, size] : context.sizes) size *= size > 1 && size < INT32_MAX ? factor : 1;
  return cost::estimate(figures.graph, context).total;
}

}  // namespace

std::optional<SizeWarning> loss_at_larger_sizes(const Optimization& optimization) {
  const Options& options = optimization.options();
  if (options.objective != cost::Objective::latency || options.context.timer ||
      optimization.proposal().job().must_rewrite || optimization.before().sizes.empty()) {
    return std::nullopt;
  }
  for (const std::int64_t factor : {4, 8}) {
    const double ratio = cost_at_multiple(optimization.after(), options.context, factor) /
                         cost_at_multiple(optimization.before(), options.context, factor);
    if (ratio > kClearLoss) return SizeWarning{factor, ratio};
  }
  return std::nullopt;
}

std::optional<SizeAdvice> advise_sizes(const Optimization& optimization) {
  const Options& options = optimization.options();
  const tensor::Graph& graph = optimization.output().graph;
  if (options.objective != cost::Objective::latency || options.context.timer ||
      !options.further_runs.empty() || !options.assumptions.empty()) {
    return std::nullopt;
  }
  FixedSizes fixed;
  for (const tensor::Term size : frontend::readable_sizes(graph)) {
    const auto typical = options.context.sizes.find(size.name());
    if (typical != options.context.sizes.end()) fixed.insert(*typical);
  }
  if (fixed.empty()) return std::nullopt;
  try {
    SizeAdvice advice{.ratio = ratio_with(optimization, fixed)};
    if (!(advice.ratio < kWorthFixing)) return std::nullopt;
    const FixedSizes all = fixed;
    for (const auto& [name, size] : all.size() <= kMostDimensionsTried ? all : FixedSizes()) {
      fixed.erase(name);
      const double ratio = ratio_with(optimization, fixed);
      if (ratio < std::min(advice.ratio + kNegligibleShare, kWorthFixing)) {
        advice.ratio = ratio;
      } else {
        fixed.emplace(name, size);
      }
    }
    advice.input_shapes = as_input_shapes(graph, fixed);
    return advice;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace onnxsat::optimizer
