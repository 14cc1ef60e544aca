#include "optimizer/obstacles.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "io/wording.h"
#include "tensor/bodies.h"

namespace onnxsat::optimizer {
namespace {

// Of one operator and one cause.
constexpr std::size_t kObstaclesNamed = 5;

std::string list_obstacles(const std::vector<Obstacle>& obstacles) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> alike;
  for (const Obstacle& obstacle : obstacles)
    alike[{obstacle.type, obstacle.cause}].push_back(obstacle.node);
  std::string text = "the model cannot be written within the limits; in the way:";
  for (const auto& [kind, nodes] : alike) {
    text += fmt::format("\n  {}", io::printable(kind.first));
    for (std::size_t i = 0; i < std::min(nodes.size(), kObstaclesNamed); ++i)
      text += fmt::format("{} '{}'", i > 0 ? "," : "", io::printable(nodes[i]));
    if (nodes.size() > kObstaclesNamed)
      text += fmt::format(" and {} more", nodes.size() - kObstaclesNamed);
    text += ": " + io::printable(kind.second);
  }
  if (std::ranges::contains(obstacles, "IsNaN", &Obstacle::type))
    text += "\n  --fast-math lets a guard against NaN go";
  const auto reads_sizes = [](const Obstacle& obstacle) {
    return obstacle.cause.starts_with("the operator Shape ");
  };
  if (std::ranges::any_of(obstacles, reads_sizes))
    text += "\n  dynamic sizes are read by a Shape; --input-shape fixes them";
  return text;
}

// Null if no node of the graph or its bodies has a result of that name.
const tensor::Node* node_that_gives(const tensor::Graph& graph, const std::string& name) {
  for (const tensor::Node& node : graph.nodes) {
    for (const tensor::ValueId output : node.outputs) {
      if (output != tensor::kAbsent && !name.empty() && graph[output].name == name) return &node;
    }
  }
  for (const tensor::Node& node : graph.nodes) {
    for (const tensor::Body& body : bodies_of(node.op)) {
      if (const tensor::Node* found = node_that_gives(*body, name)) return found;
    }
  }
  return nullptr;
}

// One node of the input may have become several in a row, and the last has its result's name.
Obstacle named_as_in(const tensor::Graph& input, const tensor::Graph& normal,
                     std::size_t position) {
  for (const tensor::Node& node : std::span(normal.nodes).subspan(position)) {
    for (const tensor::ValueId output : node.outputs) {
      if (output == tensor::kAbsent) continue;
      if (const tensor::Node* own = node_that_gives(input, normal[output].name)) {
        return {own->name.empty() ? normal[output].name : own->name,
                tensor::qualified_name(own->op.type, own->op.domain)};
      }
    }
  }
  return {normal.nodes[position].name, normal.nodes[position].op.type};
}

std::string describe_rank(std::string_view what, const tensor::TensorType& type) {
  return type.shape ? fmt::format("{} has rank {}", what, type.shape->size())
                    : fmt::format("the rank of {} is not known", what);
}

}  // namespace

BeyondLimits::BeyondLimits(std::vector<Obstacle> obstacles)
    : Error("", list_obstacles(obstacles)), obstacles_(std::move(obstacles)) {}

BeyondLimits::BeyondLimits(const std::string& cause) : Error("", cause) {}

Obstacle obstacle_at(const tensor::Graph& normal, std::size_t position, const std::string& refusal,
                     const tensor::Graph& input, const tensor::HardLimits& limits) {
  Obstacle obstacle = named_as_in(input, normal, position);
  obstacle.cause = refusal;
  if (!refusal.empty()) return obstacle;
  const tensor::Node& node = normal.nodes[position];
  obstacle.limit = Obstacle::Limit::rank;
  for (const auto& [what, values] :
       {std::pair("an operand", &node.inputs), std::pair("its result", &node.outputs)}) {
    for (const tensor::ValueId id : *values) {
      if (id != tensor::kAbsent && !limits.allows_rank(normal[id].type))
        obstacle.cause = describe_rank(what, normal[id].type);
    }
  }
  return obstacle;
}

Obstacle obstacle_at(const tensor::Value& value) {
  return {value.name, value.data ? "initializer" : "input", Obstacle::Limit::rank,
          describe_rank("it", value.type)};
}

void require_within(const tensor::Graph& written, const tensor::HardLimits& limits) {
  std::vector<Obstacle> obstacles;
  for (const auto& [node, type, is_of_rank] : frontend::breaches_of(written, limits)) {
    obstacles.push_back(
        {node, type, is_of_rank ? Obstacle::Limit::rank : Obstacle::Limit::operators,
         is_of_rank ? fmt::format("it has a tensor above rank {}", limits.max_rank.value_or(0))
                    : fmt::format("the operator {} is not allowed", type)});
  }
  if (!obstacles.empty()) throw BeyondLimits(std::move(obstacles));
}

}  // namespace onnxsat::optimizer
