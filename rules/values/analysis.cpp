// The results of an If are those of its branches. Every other body may feed itself, or belong to an
// operator that we do not know, so its inputs and results get the safe answer.

#include "rules/values/analysis.h"

#include <algorithm>
#include <ranges>

#include "tensor/bodies.h"

namespace onnxsat::rules {
namespace {

using namespace tensor;

bool returns_its_results(const Node& node, const Graph& body) {
  return node.op.is_opaque("If") && body.outputs.size() == node.outputs.size();
}

std::span<const ValueId> captured_by(const Node& node) {
  return std::span(node.inputs).last(node.op.captures);
}

// Where(IsNaN(x), z, x) holds no NaN of x's.
bool replaces_nan(const Graph& graph, const Node& node, std::span<const std::uint32_t> producer) {
  if (!node.op.is("Where") || producer[index_of(node.inputs[0])] == kNoProducer) return false;
  const Node& test = graph.nodes[producer[index_of(node.inputs[0])]];
  return test.op.is("IsNaN") && test.inputs[0] == node.inputs[2];
}

}  // namespace

ValueAnalysis::ValueAnalysis(const Graph& graph, const std::optional<Surroundings>& surroundings) {
  forwards(graph, surroundings ? &surroundings->captures : nullptr);
  backwards(graph, surroundings ? surroundings->outputs : std::vector<Demand>());
}

std::vector<Operand> ValueAnalysis::operands_of(const Graph& graph, const Node& node) const {
  std::vector<Operand> operands;
  for (const ValueId input : node.inputs) {
    operands.push_back(input == kAbsent
                           ? Operand()
                           : Operand{graph[input].type.element, contents(input), index_of(input),
                                     graph[input].type.shape.value_or(Shape()).size()});
  }
  return operands;
}

Surroundings ValueAnalysis::around(const Graph& graph, std::size_t position,
                                   const Graph& body) const {
  const Node& node = graph.nodes[position];
  Surroundings result{.outputs = std::vector(body.outputs.size(), Demand::everything())};
  for (const ValueId captured : captured_by(node)) result.captures.push_back(contents(captured));
  if (!returns_its_results(node, body)) return result;
  for (std::size_t i = 0; i < node.outputs.size(); ++i)
    result.outputs[i] = node.outputs[i] == kAbsent ? Demand() : demand(node.outputs[i]);
  return result;
}

void ValueAnalysis::forwards(const Graph& graph, const std::vector<Contents>* captures) {
  contents_.resize(graph.values.size());
  demands_.resize(graph.values.size());
  for (std::size_t i = 0; i < graph.values.size(); ++i) {
    if (graph.values[i].data) contents_[i] = contents_of(*graph.values[i].data);
  }
  for (const ValueId input : graph.inputs) {
    Contents& held = contents_[index_of(input)];
    const bool may_be_mask = captures != nullptr || (graph[input].data && held.may_be_mask);
    held = contents_of_input(graph[input].type.element);
    held.may_be_mask = may_be_mask && held.may_be_infinite;
  }
  for (std::size_t i = 0; captures != nullptr && i < graph.captures.size(); ++i)
    contents_[index_of(graph.captures[i])] = captures->at(i);

  const std::vector<std::uint32_t> producer = producers(graph);
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    const Node& node = graph.nodes[position];
    std::vector<Operand> operands = operands_of(graph, node);
    if (replaces_nan(graph, node, producer)) operands[2].contents.may_be_nan = false;
    for (const ValueId output : node.outputs) {
      if (output == kAbsent) continue;
      contents_[index_of(output)] =
          contents_of_result(node.op, operands, graph[output].type.element);
    }
    through_bodies(graph, position);
  }
}

void ValueAnalysis::through_bodies(const Graph& graph, std::size_t position) {
  const Node& node = graph.nodes[position];
  for (const Body& body : bodies_of(node.op)) {
    ValueAnalysis inner;
    const Surroundings outer = around(graph, position, *body);
    inner.forwards(*body, &outer.captures);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kAbsent || !returns_its_results(node, *body)) continue;
      Contents& result = contents_[index_of(node.outputs[i])];
      const Contents& returned = inner.contents(body->outputs[i].value);
      result = bodies_.contains(position) ? either_of(result, returned) : returned;
      result.constant = result.irregular = false;
    }
    bodies_[position].push_back(std::move(inner));
  }
}

void ValueAnalysis::ask(ValueId value, const Demand& demand) {
  if (value != kAbsent) demands_[index_of(value)].add(within_reach(demand, contents(value)));
}

void ValueAnalysis::backwards(const Graph& graph, std::span<const Demand> on_outputs) {
  for (std::size_t i = 0; i < on_outputs.size(); ++i) ask(graph.outputs[i].value, on_outputs[i]);
  for (std::size_t position = graph.nodes.size(); position-- > 0;) {
    const Node& node = graph.nodes[position];
    Demand on_results;
    bool gives_floats = false;
    for (const ValueId output : node.outputs) {
      if (output == kAbsent) continue;
      on_results.add(demand(output));
      gives_floats |= is_float(graph[output].type.element);
    }
    const std::vector<Operand> operands = operands_of(graph, node);
    for (std::size_t i = 0; i + node.op.captures < operands.size(); ++i)
      ask(node.inputs[i], demand_on_operand(node.op, operands, i, gives_floats, on_results));
    if (bodies_.contains(position)) back_through_bodies(graph, position);
  }
}

void ValueAnalysis::back_through_bodies(const Graph& graph, std::size_t position) {
  const Node& node = graph.nodes[position];
  const std::vector<Body> bodies = bodies_of(node.op);
  for (auto&& [body, inner] : std::views::zip(bodies, bodies_.at(position))) {
    inner.backwards(*body, around(graph, position, *body).outputs);
    for (const auto [outside, inside] : std::views::zip(captured_by(node), body->captures))
      ask(outside, inner.demand(inside));
  }
}

}  // namespace onnxsat::rules
