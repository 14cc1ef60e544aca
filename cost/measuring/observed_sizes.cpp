#include "cost/measuring/observed_sizes.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "frontend/lower.h"
#include "runtime/isolation.h"
#include "tensor/likely_size.h"

namespace onnxsat::cost {
namespace {

using SizesBySymbol = std::map<std::string, std::int64_t>;

// The values in which a symbol first appears, as outputs.
std::vector<tensor::Output> first_appearances(const tensor::Graph& graph,
                                              const SizesBySymbol& known, bool hinted_too) {
  auto seen = std::views::keys(known) | std::ranges::to<std::set>();
  for (const tensor::Term size : frontend::readable_sizes(graph)) {
    for (const tensor::Term symbol : symbols_of(size)) seen.insert(symbol.name());
  }
  std::vector<tensor::Output> watched;
  for (const tensor::Node& node : graph.nodes) {
    for (const tensor::ValueId output : node.outputs) {
      if (output == tensor::kAbsent) continue;
      const tensor::TensorType& type = graph[output].type;
      if (!type.shape || !tensor::is_plain(type.element)) continue;
      const std::size_t before = seen.size();
      for (const tensor::Term size : *type.shape) {
        if (size.kind() == tensor::TermKind::symbol && (hinted_too || tensor::likely(size) == size))
          seen.insert(size.name());
      }
      if (seen.size() == before) continue;
      watched.push_back(
          {fmt::format("onnxsat_watched_{}", watched.size()), output, {type.element}});
    }
  }
  return watched;
}

}  // namespace

bool has_sizes_to_observe(const tensor::Graph& graph) {
  return !first_appearances(graph, {}, false).empty();
}

SizesBySymbol observe_sizes(const tensor::Graph& graph, const tensor::Model& origin,
                            const runtime::NamedTensors& inputs, const SizesBySymbol& known) {
  const std::vector<tensor::Output> watched = first_appearances(graph, known, true);
  if (watched.empty()) return {};

  tensor::Graph probe = graph;
  probe.outputs = watched;
  tensor::remove_dead_nodes(probe);
  const runtime::IsolatedResult run = runtime::run_isolated([&](std::atomic<int>& /*progress*/) {
    const runtime::SessionOptions once{.optimization = runtime::Optimization::none, .frugal = true};
    nlohmann::json shapes;
    for (const tensor::Tensor& result :
         runtime::Session(frontend::lower(probe, origin), once).run(inputs))
      shapes.push_back(result.sizes());
    return shapes.dump();
  });
  if (!run.crash.empty()) return {};
  const nlohmann::json shapes = nlohmann::json::parse(run.answer);
  std::map<std::string, std::int64_t> sizes;
  for (std::size_t index = 0; index < watched.size(); ++index) {
    const tensor::Shape shape = graph[watched[index].value].type.shape.value_or(tensor::Shape{});
    const auto seen = shapes[index].get<std::vector<std::int64_t>>();
    for (std::size_t axis = 0; axis < shape.size() && shape.size() == seen.size(); ++axis) {
      if (shape[axis].kind() == tensor::TermKind::symbol)
        sizes.emplace(shape[axis].name(), seen[axis]);
    }
  }
  return sizes;
}

}  // namespace onnxsat::cost
