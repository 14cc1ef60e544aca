#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

namespace onnxsat::extract {

// Classes are numbered from 0 to Problem::class_count; nodes by their place in Problem::nodes.
using ClassId = std::uint32_t;
using NodeId = std::uint32_t;

inline constexpr NodeId kNoNode = std::numeric_limits<NodeId>::max();
inline constexpr double kUnusable = std::numeric_limits<double>::infinity();
// Of a node that can be used, so that sums of costs stay finite.
constexpr double kLargestCost = 1e100;

// One way to compute a class. A chosen node is paid for once, however many others use its class.
struct Node {
  ClassId owner = 0;
  std::vector<ClassId> children;  // order and repeats do not matter
  double cost = 0;                // not negative; kUnusable keeps the node out of every answer
  std::int64_t bytes = 0;         // counted against Problem::budget
  std::uint32_t operators = 1;    // of two equally cheap selections, the one with fewer wins,
  bool original = false;          // and then the one with fewer nodes that are not original
};

// The chosen node of each class, indexed by class; kNoNode where there is none.
using Choices = std::vector<NodeId>;

// Choose one node for each root, and for each child of a chosen node, without a cycle.
struct Problem {
  std::uint32_t class_count = 0;
  std::vector<Node> nodes;
  std::vector<ClassId> roots;
  // The most bytes that the chosen nodes may sum to.
  std::optional<std::int64_t> budget;
  // Empty, or a valid selection within the budget. No answer is worse than it.
  Choices start;

  ClassId add_class() { return class_count++; }
  NodeId add_node(Node node) {
    nodes.push_back(std::move(node));
    return static_cast<NodeId>(nodes.size() - 1);
  }
};

}  // namespace onnxsat::extract
