#include "problems.h"

#include <algorithm>
#include <array>
#include <functional>
#include <random>

namespace onnxsat::extract {
namespace {

// Whether the chosen classes can be ordered children first.
bool is_acyclic(const Problem& problem, const Choices& choices) {
  std::vector<bool> ready(problem.class_count);
  for (ClassId round = 0; round < problem.class_count; ++round) {
    for (ClassId id = 0; id < problem.class_count; ++id) {
      ready[id] = choices[id] == kNoNode ||
                  std::ranges::all_of(problem.nodes[choices[id]].children,
                                      [&](ClassId child) { return ready[child]; });
    }
  }
  return std::ranges::all_of(problem.roots, [&](ClassId root) { return ready[root]; });
}

void try_all(const Problem& problem, Choices& choices, std::vector<ClassId> needed,
             std::int64_t bytes, std::optional<Rank>& best) {
  if (problem.budget && bytes > *problem.budget) return;
  while (!needed.empty() && choices[needed.back()] != kNoNode) needed.pop_back();
  if (needed.empty()) {
    const Rank rank = rank_of(problem, choices);
    if ((!best || rank < *best) && is_acyclic(problem, choices)) best = rank;
    return;
  }
  for (NodeId id = 0; id < problem.nodes.size(); ++id) {
    const Node& node = problem.nodes[id];
    if (node.owner != needed.back() || node.cost == kUnusable) continue;
    std::vector<ClassId> more = needed;
    more.insert(more.end(), node.children.begin(), node.children.end());
    choices[node.owner] = id;
    try_all(problem, choices, more, bytes + node.bytes, best);
    choices[node.owner] = kNoNode;
  }
}

class NetworkBuilder {
 public:
  explicit NetworkBuilder(const NetworkShape& shape) : shape_(shape), random_(shape.seed) {}

  Problem build() {
    std::vector<Tensor> trunk = {tensor()};
    add({.owner = trunk[0][0], .original = true});
    for (int layer = 0; layer < shape_.layers; ++layer) {
      if (shape_.repeated) random_.seed(shape_.seed);
      const int inputs = std::min(1 + shape_.dense_inputs, layer + 1);
      std::vector<Tensor> sum(trunk.end() - inputs, trunk.end());
      sum.push_back(block(trunk.back()));
      trunk.push_back(tensor());
      apply(trunk.back(), sum, cost(2, 6), true);
    }
    problem_.roots = {trunk.back()[0]};
    problem_.start.resize(problem_.class_count, kNoNode);
    return problem_;
  }

 private:
  using Tensor = std::array<ClassId, 2>;  // its class in each layout

  double cost(double least, double most) {
    return least + (most - least) * (random_() % 997) / 997;
  }

  void add(const Node& node) {
    const NodeId id = problem_.add_node(node);
    problem_.start.resize(problem_.class_count, kNoNode);
    if (node.original) problem_.start[node.owner] = id;
  }

  Tensor tensor() {
    const ClassId plain = problem_.add_class();
    if (!shape_.two_layouts) return {plain, plain};
    const ClassId blocked = problem_.add_class();
    add({.owner = plain, .children = {blocked}, .cost = cost(2, 8)});
    add({.owner = blocked, .children = {plain}, .cost = cost(2, 8)});
    return {plain, blocked};
  }

  Tensor weight(std::int64_t bytes, bool original) {
    const ClassId id = problem_.add_class();
    add({.owner = id, .bytes = bytes, .operators = 0, .original = original});
    return {id, id};
  }

  void apply(Tensor result, const std::vector<Tensor>& inputs, double price, bool original) {
    for (int layout = 0; layout < (shape_.two_layouts ? 2 : 1); ++layout) {
      Node node{.owner = result[layout], .cost = layout == 0 ? price : price * cost(0.6, 1.3)};
      for (const Tensor& input : inputs) node.children.push_back(input[layout]);
      node.original = original && layout == 0;
      add(node);
    }
  }

  // Parallel branches and their Concat. At each depth, the whole is the Concat of the parts, and
  // each part is a Slice of the whole.
  Tensor block(Tensor input) {
    std::vector<Tensor> parts(shape_.branches, input);
    Tensor whole = input;
    for (int depth = 0; depth <= shape_.branch_depth; ++depth) {
      const Tensor next_whole = tensor();
      double total = 0;
      for (Tensor& part : parts) {
        const Tensor next = tensor();
        const double price = depth == 0 ? cost(10, 30) : cost(2, 6);
        apply(next, {part, weight(depth == 0 ? 100 : 1, true)}, price, true);
        apply(next, {next_whole}, cost(0.5, 3), false);
        total += price;
        part = next;
      }
      const Tensor merged = weight(depth == 0 ? 150 * shape_.branches : shape_.branches, false);
      apply(next_whole, {whole, merged}, total * (depth == 0 ? cost(0.7, 1.1) : cost(0.7, 2)),
            false);
      apply(next_whole, parts, cost(2, 6), depth == shape_.branch_depth);
      whole = next_whole;
    }
    return whole;
  }

  NetworkShape shape_;
  std::mt19937 random_;
  Problem problem_;
};

}  // namespace

Rank rank_of(const Problem& problem, const Choices& needed) {
  Rank rank;
  for (const NodeId id : needed) {
    if (id == kNoNode) continue;
    std::get<0>(rank) += problem.nodes[id].cost;
    std::get<1>(rank) += problem.nodes[id].operators;
    std::get<2>(rank) += problem.nodes[id].original ? 0 : 1;
  }
  return rank;
}

std::optional<Rank> brute_force(const Problem& problem) {
  Choices choices(problem.class_count, kNoNode);
  std::optional<Rank> best;
  try_all(problem, choices, problem.roots, 0, best);
  return best;
}

Problem random_problem(unsigned seed, unsigned classes) {
  std::mt19937 random(seed);
  const auto below = [&](unsigned limit) { return static_cast<unsigned>(random() % limit); };
  Problem problem{.class_count = classes / 2 + 1 + below(classes / 2)};
  const unsigned backward = below(4) * 15;  // the percentage of edges that may close a cycle
  for (ClassId id = 0; id < problem.class_count; ++id) {
    for (unsigned count = 1 + below(3); count > 0; --count) {
      Node node{.owner = id, .cost = below(25) == 0 ? kUnusable : below(6), .bytes = below(8)};
      node.operators = below(3);
      node.original = below(2) == 0;
      for (unsigned arity = id == 0 || below(12) == 0 ? 0 : 1 + below(3); arity > 0; --arity) {
        node.children.push_back(below(below(100) < backward ? problem.class_count : id));
      }
      problem.add_node(node);
    }
  }
  problem.roots = {problem.class_count - 1};
  for (unsigned more = below(3); more > 0; --more) {
    problem.roots.push_back(below(problem.class_count));
  }
  return problem;
}

Problem network_problem(const NetworkShape& shape) { return NetworkBuilder(shape).build(); }

}  // namespace onnxsat::extract
