#include "frontend/normal/bodies.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "tensor/operator.h"

namespace onnxsat::frontend {
namespace {

using tensor::Body;
using tensor::Graph;
using tensor::Node;
using tensor::Tensor;
using tensor::Term;
using tensor::ValueId;

// A smaller constant is not worth a capture.
constexpr std::size_t kSharedBytes = 1024;

std::vector<bool> values_read(const Graph& graph) {
  std::vector<bool> read(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != tensor::kAbsent) read[index_of(input)] = true;
    }
  }
  for (const tensor::Output& output : graph.outputs) read[index_of(output.value)] = true;
  return read;
}

// Marks further captures, until every dimension that an attribute may be computed from is there.
void keep_sources_of_sizes(const Graph& body, std::vector<bool>& kept) {
  std::unordered_set<Term> needed;
  for (const Node& node : body.nodes) {
    if (node.op.definition == nullptr) continue;
    for (const Term symbol : sizes_needed(node.op)) needed.insert(symbol);
  }
  std::unordered_set<Term> offered;
  const auto offers_more = [&](ValueId id) {
    bool more = false;
    for (const Term size : body[id].type.shape.value_or(tensor::Shape{})) {
      const auto is_needed = [&](Term symbol) { return needed.contains(symbol); };
      more |= std::ranges::any_of(symbols_of(size), is_needed) && offered.insert(size).second;
    }
    return more;
  };
  for (const ValueId input : body.inputs) offers_more(input);
  for (const bool already_kept : {true, false}) {
    for (std::size_t i = 0; i < kept.size(); ++i) {
      if (kept[i] == already_kept && offers_more(body.captures[i])) kept[i] = true;
    }
  }
}

using Holders = std::unordered_map<Tensor, int, TensorHash>;

std::vector<ValueId> large_constants(const Graph& graph) {
  const std::vector<bool> stored = stored_values(graph);
  const std::vector<bool> read = values_read(graph);
  std::vector<ValueId> result;
  for (std::uint32_t i = 0; i < graph.values.size(); ++i) {
    const auto& data = graph.values[i].data;
    if (data && stored[i] && read[i] && data->bytes().size() >= kSharedBytes) {
      result.push_back(ValueId{i});
    }
  }
  return result;
}

void count_holders(const Graph& graph, Holders& holders) {
  for (const ValueId id : large_constants(graph)) ++holders[graph[id].data.value()];
  for (const Node& node : graph.nodes) {
    for (const Body& body : bodies_of(node.op)) count_holders(*body, holders);
  }
}

using Constants = std::unordered_map<Tensor, ValueId, TensorHash>;

Constants constants_of(const Graph& graph) {
  Constants result;
  for (const ValueId id : large_constants(graph)) result.emplace(graph[id].data.value(), id);
  return result;
}

// Makes every body of a node capture a constant, instead of holding it.
void capture_constant(const Tensor& data, std::vector<Graph>& bodies,
                      const std::vector<Constants>& held) {
  for (std::size_t i = 0; i < bodies.size(); ++i) {
    const auto found = held[i].find(data);
    const ValueId id =
        found != held[i].end() ? found->second : bodies[i].add_value({.type = data.type()});
    bodies[i][id].data.reset();
    bodies[i].captures.push_back(id);
  }
}

void hoist(Graph& graph, const Holders& holders) {
  Constants own = constants_of(graph);
  for (Node& node : graph.nodes) {
    std::vector<Graph> bodies;
    std::vector<Constants> held;
    for (const Body& body : bodies_of(node.op)) {
      hoist(bodies.emplace_back(*body), holders);
      held.push_back(constants_of(bodies.back()));
    }
    for (Graph& body : bodies) {
      for (const ValueId id : large_constants(body)) {
        if (!body[id].data || holders.at(body[id].data.value()) < 2) continue;
        const Tensor data = body[id].data.value();
        if (!own.contains(data)) own.emplace(data, graph.add_constant(data, body[id].name));
        capture_constant(data, bodies, held);
        node.inputs.push_back(own.at(data));
        ++node.op.captures;
      }
    }
    set_bodies(node.op, std::move(bodies));
  }
}

}  // namespace

void set_bodies(tensor::Op& op, std::vector<Graph> bodies) {
  std::size_t next = 0;
  for_each_body(
      op, [&](Body& body) { body = std::make_shared<const Graph>(std::move(bodies[next++])); });
}

void drop_unused_captures(Node& node, std::vector<Graph>& bodies) {
  std::vector<bool> kept(static_cast<std::size_t>(node.op.captures));
  for (const Graph& body : bodies) {
    const std::vector<bool> read = values_read(body);
    for (std::size_t i = 0; i < kept.size(); ++i) {
      if (read[index_of(body.captures[i])]) kept[i] = true;
    }
  }
  for (const Graph& body : bodies) keep_sources_of_sizes(body, kept);

  const auto keep_in_tail = [&](std::vector<ValueId>& ids) {
    const std::size_t first = ids.size() - kept.size();
    std::size_t end = first;
    for (std::size_t i = 0; i < kept.size(); ++i) {
      if (kept[i]) ids[end++] = ids[first + i];
    }
    ids.resize(end);
  };
  for (Graph& body : bodies) keep_in_tail(body.captures);
  keep_in_tail(node.inputs);
  node.op.captures = static_cast<int>(std::ranges::count(kept, true));
}

void share_constants_with_bodies(Graph& graph) {
  const auto has_bodies = [](const Node& node) { return !bodies_of(node.op).empty(); };
  if (std::ranges::none_of(graph.nodes, has_bodies)) return;
  Holders holders;
  count_holders(graph, holders);
  hoist(graph, holders);
}

std::vector<bool> stored_values(const Graph& graph) {
  std::vector<bool> stored(graph.values.size());
  for (std::size_t i = 0; i < stored.size(); ++i) stored[i] = graph.values[i].data.has_value();
  for (const ValueId input : graph.inputs) stored[index_of(input)] = false;
  for (const ValueId capture : graph.captures) stored[index_of(capture)] = false;
  return stored;
}

}  // namespace onnxsat::frontend
