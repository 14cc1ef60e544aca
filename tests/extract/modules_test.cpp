#include "extract/solver/modules.h"

#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "extract/extract.h"
#include "extract/solver/solve.h"
#include "problems.h"

namespace onnxsat::extract {
namespace {

// The root has a short way, and a long one through classes 1 to 6. Both end in the leaves 7 and 8.
Problem with_a_detour(unsigned seed) {
  std::mt19937 random(seed);
  const auto below = [&](unsigned bound) { return static_cast<unsigned>(random() % bound); };
  Problem problem{.class_count = 9,
                  .nodes = {{0, {7, 8}, 30}, {0, {1, 2}, 1}, {7, {}, 3, 2}, {8, {}, 4, 2}},
                  .roots = {0}};
  for (ClassId id = 1; id < 7; ++id) {
    for (int way = 0; way < 2; ++way) {
      const ClassId last = seed % 2 == 0 ? 7 : 8;
      const auto child = [&] { return id + 1 + below(last - id); };
      problem.add_node({id, {child(), child()}, 1.0 + below(9), seed % 3 == 0 ? below(3) : 0});
    }
  }
  return problem;
}

bool is_reduced(const Problem& problem) {
  std::vector<double> costs;
  for (const Node& node : problem.nodes) costs.push_back(node.cost);
  PricedGraph graph = price_problem(problem, costs, 1e6, true).graph;
  std::vector<ClassId> classes(problem.class_count);
  std::iota(classes.begin(), classes.end(), 0U);
  decide_modules(graph, classes);
  return std::ranges::any_of(graph.nodes, &PricedNode::removed);
}

TEST(Modules, DecidingThemKeepsTheOptimumWithAndWithoutABudget) {
  int reduced = 0;
  for (unsigned seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    Problem problem = with_a_detour(seed);
    reduced += is_reduced(problem) ? 1 : 0;
    const Selection best = extract(problem);
    ASSERT_EQ(rank_of(problem, best.choices), brute_force(problem));
    problem.budget = best.bytes - 1;
    if (const auto within = brute_force(problem)) {
      ASSERT_EQ(extract(problem).cost, std::get<0>(*within));
    }
  }
  EXPECT_GT(reduced, 50);
}

}  // namespace
}  // namespace onnxsat::extract
