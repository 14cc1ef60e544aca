#include "cost/measuring/observed_sizes.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "frontend/lower.h"
#include "runtime/isolation.h"

namespace onnxsat::cost {

std::map<std::string, std::int64_t> observe_sizes(const tensor::Graph& graph,
                                                  const tensor::Model& origin,
                                                  const runtime::NamedTensors& inputs) {
  std::set<std::string> known;
  for (const tensor::Term symbol : frontend::readable_sizes(graph)) known.insert(symbol.name());
  // The outputs become the values in which a symbol first appears.
  std::vector<tensor::Output> watched;
  for (const tensor::Node& node : graph.nodes) {
    for (const tensor::ValueId output : node.outputs) {
      if (output == tensor::kAbsent) continue;
      const tensor::TensorType& type = graph[output].type;
      if (!type.shape || !tensor::is_plain(type.element)) continue;
      const std::size_t before = known.size();
      for (const tensor::Term size : *type.shape) {
        if (size.kind() == tensor::TermKind::symbol) known.insert(size.name());
      }
      if (known.size() == before) continue;
      watched.push_back(
          {fmt::format("onnxsat_watched_{}", watched.size()), output, {type.element}});
    }
  }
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
