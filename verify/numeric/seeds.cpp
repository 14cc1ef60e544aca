#include "verify/numeric/seeds.h"

#include <set>

#include "verify/numeric/drawing.h"
#include "verify/numeric/walks.h"

namespace onnxsat::verify {
namespace {

using tensor::ElementType;
using tensor::Graph;
using tensor::Node;
using tensor::Tensor;
using tensor::ValueId;

// A prime, so that the rows of a tensor differ.
constexpr std::int64_t kTableLength = 4099;
// Its Slice takes bounds that are computed.
constexpr int kLeastOpsetForTables = 10;

bool is_random(const Node& node) {
  const std::string& type = node.op.type;
  return !node.op.deterministic && node.op.domain.empty() &&
         (type.starts_with("Random") || type == "Multinomial" || type == "Bernoulli" ||
          type == "Dropout");
}

// What may identify a node, the surest first.
std::vector<std::string> keys_of(const Graph& graph, const Node& node) {
  std::vector<std::string> keys;
  if (!node.name.empty()) keys.push_back("node " + node.name);
  if (node.outputs[0] != tensor::kAbsent && !graph[node.outputs[0]].name.empty())
    keys.push_back("result " + graph[node.outputs[0]].name);
  return keys;
}

void collect_keys(const Graph& graph, std::multiset<std::string>& keys) {
  for (const Node& node : graph.nodes) {
    if (is_random(node)) keys.insert_range(keys_of(graph, node));
    for (const auto& body : bodies_of(node.op)) collect_keys(*body, keys);
  }
}

// Of the results of a RandomNormal or a RandomUniform, or of their Like forms.
ElementType drawn_element(const Graph& graph, const Node& node) {
  if (!node.op.type.starts_with("Random")) return ElementType::undefined;
  if (node.op.find("dtype") != nullptr) return static_cast<ElementType>(node.op.integer("dtype"));
  return node.inputs.empty() ? ElementType::float32 : graph[node.inputs[0]].type.element;
}

Tensor table_of_draws(const tensor::Op& op, ElementType element, std::int64_t seed) {
  const auto number = [&](const char* name, double otherwise) {
    return op.find(name) != nullptr ? op.number(name) : otherwise;
  };
  const bool is_normal = op.type.contains("Normal");
  const double start = number(is_normal ? "mean" : "low", 0);
  const double width = is_normal ? number("scale", 1) : number("high", 1) - start;
  Random random(std::hash<double>()(number("seed", static_cast<double>(seed))));
  std::vector<tensor::Scalar> draws(kTableLength);
  for (auto& draw : draws) draw = start + width * (is_normal ? random.normal() : random.unit());
  return Tensor::from_scalars(element, {kTableLength}, draws);
}

// Appends nodes that repeat the table until it fills the node's result.
void fill_from_table(Graph& graph, const Node& node, Tensor table) {
  const auto emit = [&](const char* type, std::vector<ValueId> operands) {
    const ValueId result = graph.add_value({});
    graph.nodes.push_back(
        {.op = {.type = type}, .inputs = std::move(operands), .outputs = {result}});
    return result;
  };
  const auto list = [&](std::int64_t value) {
    return graph.add_constant(Tensor::list({&value, 1}));
  };
  const ValueId shape = node.inputs.empty()
                            ? graph.add_constant(Tensor::list(node.op.integers("shape")))
                            : emit("Shape", {node.inputs[0]});
  const ValueId one = list(1);
  const ValueId count = emit("ReduceProd", {emit("Concat", {shape, one})});
  std::prev(graph.nodes.end(), 2)->op.set("axis", tensor::Term(0));
  const ValueId repeats = emit("Add", {emit("Div", {count, list(kTableLength)}), one});
  const ValueId repeated = emit("Tile", {graph.add_constant(std::move(table)), repeats});
  emit("Reshape", {emit("Slice", {repeated, list(0), count}), shape});
  graph.nodes.back().outputs = node.outputs;
}

// The nodes that have no sure counterpart all get one seed, so that their order does not matter.
std::int64_t seed_for(const Graph& graph, const Node& node,
                      const std::map<std::string, int>& seeds) {
  const auto keys = keys_of(graph, node);
  const auto key = std::ranges::find_if(keys, [&](const auto& one) { return seeds.contains(one); });
  // Small seeds give nearly the same first draw.
  return 104729 * std::int64_t{key == keys.end() ? 1 : seeds.at(*key)};
}

void fix_draws(Graph& graph, const std::map<std::string, int>& seeds, bool uses_tables) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (!node.op.deterministic) {
      for_each_body(node.op, [&](tensor::Body& body) {
        auto copy = std::make_shared<Graph>(*body);
        fix_draws(*copy, seeds, uses_tables);
        body = std::move(copy);
      });
    }
    if (is_random(node)) {
      const std::int64_t seed = seed_for(graph, node, seeds);
      if (const ElementType element = drawn_element(graph, node);
          uses_tables && is_float(element)) {
        fill_from_table(graph, node, table_of_draws(node.op, element, seed));
        continue;
      }
      const bool is_dropout = node.op.type == "Dropout";
      // Dropout got its seed together with its third operand.
      if (node.op.find("seed") == nullptr && (!is_dropout || node.inputs.size() == 3))
        node.op.set("seed",
                    is_dropout ? tensor::Term(seed) : tensor::real(static_cast<double>(seed)));
    }
    graph.nodes.push_back(std::move(node));
  }
}

// Whether every RandomNormal and RandomUniform of the graph could read a table.
bool suits_tables(const Graph& graph) {
  return std::ranges::all_of(graph.nodes, [&](const Node& node) {
    const bool is_untyped = is_random(node) && node.op.type.starts_with("Random") &&
                            !is_float(drawn_element(graph, node));
    return !is_untyped && std::ranges::all_of(bodies_of(node.op),
                                              [](const auto& body) { return suits_tables(*body); });
  });
}

}  // namespace

void share_seeds(tensor::Model& before, tensor::Model& after) {
  std::multiset<std::string> first;
  std::multiset<std::string> second;
  collect_keys(before.graph, first);
  collect_keys(after.graph, second);
  std::map<std::string, int> seeds;
  for (const std::string& key : first) {
    if (first.count(key) == 1 && second.count(key) == 1) seeds.emplace(key, seeds.size() + 2);
  }
  const bool uses_tables =
      std::min(standard_opset(before), standard_opset(after)) >= kLeastOpsetForTables &&
      suits_tables(before.graph) && suits_tables(after.graph);
  fix_draws(before.graph, seeds, uses_tables);
  fix_draws(after.graph, seeds, uses_tables);
}

void draw_from_table(Graph& graph, ElementType element) {
  const Node node = std::move(graph.nodes.back());
  graph.nodes.pop_back();
  fill_from_table(graph, node, table_of_draws(node.op, element, 0));
}

bool draws_random_numbers(const Graph& graph) { return any_node(graph, is_random); }

std::vector<bool> unseeded_outputs(const Graph& graph) {
  const std::vector<bool> reached = results_after(graph, [](const Node& node) {
    return !node.op.deterministic && !is_random(node) && bodies_of(node.op).empty();
  });
  std::vector<bool> outputs;
  outputs.reserve(graph.outputs.size());
  for (const auto& output : graph.outputs) outputs.push_back(reached[index_of(output.value)]);
  return outputs;
}

}  // namespace onnxsat::verify
