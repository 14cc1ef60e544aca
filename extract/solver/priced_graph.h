#pragma once

// The solvers' view of a problem, and the graph algorithms that they share.

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "extract/problem.h"

namespace onnxsat::extract {

// Whole numbers, so that sums do not depend on their order and ties are exact.
struct Price {
  std::int64_t ticks = 0;  // the cost
  std::int64_t ties = 0;   // operators in the high bits, nodes that are not original in the low
  std::int64_t bytes = 0;  // 0 unless a budget is being enforced

  friend auto operator<=>(const Price&, const Price&) = default;
  friend Price operator+(Price a, const Price& b) { return a += b; }
  friend Price operator-(const Price& a, const Price& b) {
    return {a.ticks - b.ticks, a.ties - b.ties, a.bytes - b.bytes};
  }
  Price& operator+=(const Price& other) {
    ticks += other.ticks;
    ties += other.ties;
    bytes += other.bytes;
    return *this;
  }
};

inline constexpr std::int64_t kTiesPerOperator = std::int64_t{1} << 24;

struct PricedNode {
  ClassId owner = 0;
  std::vector<ClassId> children;  // sorted, without repeats
  Price price;
  bool removed = false;
  bool in_start = false;

  // The price as one number, for heuristics.
  [[nodiscard]] double weight() const;
};

using Adjacency = std::vector<std::vector<std::uint32_t>>;

struct PricedGraph {
  std::vector<PricedNode> nodes;
  std::vector<ClassId> roots;  // without repeats
  Adjacency members;           // by class: its nodes
  Adjacency users;             // by class: the nodes that have it as a child

  // Fills `members` and `users` from the nodes that are not removed.
  void index(std::size_t classes);
  [[nodiscard]] std::size_t class_count() const { return members.size(); }
  // Nodes plus edges: the unit of every work limit.
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] std::vector<bool> root_flags() const;
  [[nodiscard]] std::vector<double> weights() const;
  // By class: the children of its nodes.
  [[nodiscard]] Adjacency class_edges() const;
};

// Choices for exactly the classes that the roots need.
struct Solution {
  Choices choices;
  Price price;
};

// The part of acyclic `choices` that the roots reach.
Solution trim(const PricedGraph& graph, const Choices& choices);

// What a solver knows of a graph so far.
struct Progress {
  Solution best;
  std::int64_t bound = 0;  // in ticks

  void offer(Solution solution);
  void raise_bound(std::int64_t ticks);
  [[nodiscard]] bool solved() const { return bound >= best.price.ticks; }
  [[nodiscard]] double gap() const;
};

// Strongly connected components, numbered so that an edge never leads to a higher number.
struct Components {
  std::vector<std::uint32_t> of;
  Adjacency vertices;
};

// The search starts from the vertices in `first`.
Components strong_components(const Adjacency& edges, std::span<const std::uint32_t> first = {});

class DisjointSets {
 public:
  explicit DisjointSets(std::size_t count);
  std::uint32_t find(std::uint32_t element);
  void join(std::uint32_t a, std::uint32_t b) { parents_[find(a)] = find(b); }

 private:
  std::vector<std::uint32_t> parents_;
};

// How a node's value counts its children: as a tree, or by the dearest path alone.
enum class Combine : std::uint8_t { kSum, kMax };

struct Derivation {
  Choices choices;  // acyclic, for every class that can be computed
  std::vector<double> values;
  std::vector<ClassId> order;  // those classes, children first
};

// Knuth's generalization of Dijkstra's algorithm. The classes chosen in `given`, which must be
// closed under children, keep their nodes and are free.
Derivation derive(const PricedGraph& graph, std::span<const double> weights, Combine combine,
                  const Choices& given = {});

}  // namespace onnxsat::extract
