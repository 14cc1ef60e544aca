#include "extract/extract.h"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "extract/solver/budget_sweep.h"
#include "extract/solver/greedy.h"
#include "extract/solver/integer_program.h"
#include "extract/solver/landmarks.h"
#include "extract/solver/solve.h"
#include "extract/solver/sweep.h"
#include "io/error.h"
#include "problems.h"

namespace onnxsat::extract {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const Options kGreedy{.method = Method::kGreedy};

// Class 0 is an input, 1 to 3 are products of it, 4 is the merged product and 5 uses all three.
Problem mergeable(double merged_cost) {
  return {.class_count = 6,
          .nodes = {{0, {}, 0},
                    {1, {0}, 10, 4},
                    {2, {0}, 10, 4},
                    {3, {0}, 10, 4},
                    {4, {0}, merged_cost, 20},
                    {1, {4}, 1},
                    {2, {4}, 1},
                    {3, {4}, 1},
                    {5, {1, 2, 3}, 1}},
          .roots = {5},
          .start = {0, 1, 2, 3, kNoNode, 8}};
}

// The problem without presolve, so that a solver meets all of it.
Pricing whole(const Problem& problem) {
  std::vector<double> costs;
  for (const Node& node : problem.nodes) costs.push_back(node.cost);
  return price_problem(problem, costs, 1e6, problem.budget.has_value());
}

double cost_of(std::int64_t ticks, const Pricing& pricing) {
  return static_cast<double>(ticks) * pricing.tick;
}

void expect_rejected(const Problem& problem, const std::string& cause) {
  EXPECT_THAT([&] { extract(problem); }, ThrowsMessage<Error>(HasSubstr(cause)));
}

TEST(Extract, BothMethodsMergeOperatorsOnlyWhenThatPays) {
  for (const Options& options : {Options{}, kGreedy}) {
    EXPECT_EQ(extract(mergeable(20), options).cost, 24);
    EXPECT_EQ(extract(mergeable(28), options).cost, 31);
  }
}

TEST(Extract, GreedyMergesEvenIfTheMergedClassIsAlsoAConcatOfItsParts) {
  Problem problem = mergeable(20);
  problem.add_node({4, {1, 2, 3}, 1});
  EXPECT_EQ(extract(problem, kGreedy).cost, 24);
}

TEST(Extract, ListsTheNeededClassesChildrenFirst) {
  EXPECT_THAT(extract(mergeable(20)).order, ElementsAre(0, 4, 1, 2, 3, 5));
  EXPECT_THAT(extract(mergeable(28)).order, ElementsAre(0, 1, 2, 3, 5));
}

TEST(Extract, AvoidsAFreeCycle) {
  const Problem problem{2, {{0, {1}, 0}, {1, {0}, 0}, {0, {}, 7}, {1, {}, 5}}, {0}};
  EXPECT_THAT(extract(problem).choices, ElementsAre(0, 3));
}

TEST(Extract, TiesGoToFewerOperatorsAndThenToTheOriginal) {
  Problem problem{2, {{0, {1}, 0.1, 0, 1, true}, {1, {}, 0.7, 0, 1, true}, {0, {}, 0.8}}, {0}};
  EXPECT_EQ(extract(problem).choices[0], 2);
  const NodeId original = problem.add_node({0, {}, 0.8, 0, 1, true});
  EXPECT_EQ(extract(problem).choices[0], original);
}

TEST(Extract, AHugePenaltyInTheStartDoesNotBlurSmallCosts) {
  const Problem problem{1, {{0, {}, 1e30}, {0, {}, 2e-6}, {0, {}, 1e-6}}, {0}, {}, {0}};
  EXPECT_EQ(extract(problem).cost, 1e-6);
}

TEST(Extract, NoRootsNeedNothing) { EXPECT_TRUE(extract({}).order.empty()); }

TEST(Extract, NamesWhatIsWrongWithAProblem) {
  expect_rejected({1, {{0, {3}, 1}}, {0}}, "node 0: it names a class that does not exist");
  expect_rejected({1, {{0, {}, -1}}, {0}}, "its cost -1");
  expect_rejected({1, {{0, {}, std::nan("")}}, {0}}, "its cost nan");
  expect_rejected({1, {{0, {}, 1, -2}}, {0}}, "-2 bytes");
  expect_rejected({1, {{0, {}, 1}}, {1}}, "a root is not a class");
  expect_rejected({1, {{0, {0}, 1}, {0, {}, kUnusable}}, {0}}, "no acyclic term");
  expect_rejected({1, {{0, {}, 1, 9}}, {0}, 8}, "no selection within 8 bytes");
  expect_rejected({1, {{0, {}, 1, 9}}, {0}, 8, {0}}, "starting selection is over the budget");
}

TEST(Evaluate, RejectsInvalidChoices) {
  const Problem problem{2, {{0, {1}, 1}, {1, {0}, 1}, {1, {}, kUnusable}}, {0}};
  const auto expect = [&](const Choices& choices, const std::string& cause) {
    EXPECT_THAT([&] { evaluate(problem, choices); }, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  expect({0, 1}, "cycle");
  expect({0, kNoNode}, "no chosen node");
  expect({0, 0}, "another class");
  expect({0, 2}, "unusable");
}

TEST(RandomProblems, ExactMatchesBruteForceTiesIncluded) {
  int solvable = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    SCOPED_TRACE(seed);
    const Problem problem = random_problem(seed, 12);
    const std::optional<Rank> best = brute_force(problem);
    if (!best) {
      expect_rejected(problem, "no acyclic term");
      continue;
    }
    ++solvable;
    const Selection exact = extract(problem);
    ASSERT_EQ(rank_of(problem, exact.choices), *best);
    ASSERT_EQ(exact.gap(), 0);
    const Selection greedy = extract(problem, kGreedy);
    ASSERT_GE(greedy.cost, exact.cost);
    ASSERT_LE(greedy.lower_bound, exact.cost + 1e-9);
  }
  EXPECT_GT(solvable, 900);
}

TEST(RandomProblems, ExactMatchesBruteForceUnderABudget) {
  int binding = 0;
  for (unsigned seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    Problem problem = random_problem(seed, 12);
    if (!brute_force(problem)) continue;
    problem.budget = extract(problem).bytes - 1 - seed % 4;
    const std::optional<Rank> best = brute_force(problem);
    if (!best) {
      expect_rejected(problem, "no selection within");
      continue;
    }
    ++binding;
    const Selection exact = extract(problem);
    ASSERT_LE(exact.bytes, problem.budget);
    ASSERT_EQ(exact.cost, std::get<0>(*best));
    ASSERT_LE(exact.gap(), 1e-8);
    problem.start = exact.choices;
    const Selection greedy = extract(problem, kGreedy);
    ASSERT_LE(greedy.bytes, problem.budget);
    ASSERT_EQ(greedy.cost, exact.cost);
  }
  EXPECT_GT(binding, 100);
}

// Checks the sweep under a budget alone, at a byte price of a half, against brute force.
void expect_true_budget_answer(const Problem& problem, double optimum, double lightest,
                               double slack, double tolerance) {
  const Pricing pricing = whole(problem);
  const BudgetSearch search{*problem.budget, 0.5 / pricing.tick, slack / pricing.tick,
                            static_cast<std::int64_t>(tolerance / pricing.tick)};
  std::int64_t steps = 1e9;
  const BudgetAnswer answer =
      sweep_within(plan_sweep(pricing.graph), search, Limits({}), steps).value();
  const double beyond = lightest + slack - 0.5 * static_cast<double>(*problem.budget);
  ASSERT_LE(std::min(cost_of(answer.bound, pricing), beyond), optimum + 1e-6);
  ASSERT_TRUE(answer.best || beyond <= optimum);
  if (!answer.best) return;
  const Selection found = evaluate(problem, answer.best->choices);
  ASSERT_LE(found.bytes, problem.budget);
  ASSERT_LE(found.cost, cost_of(answer.bound, pricing) + tolerance + 1e-6);
}

TEST(RandomProblems, TheSweepUnderABudgetKeepsATrueBoundAtAnySlackAndTolerance) {
  int binding = 0;
  for (unsigned seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    Problem problem = random_problem(seed, 12);
    std::erase_if(problem.nodes, [](const Node& node) { return node.cost == kUnusable; });
    Problem weighed = problem;
    for (Node& node : weighed.nodes) node.cost += 0.5 * static_cast<double>(node.bytes);
    const std::optional<Rank> lightest = brute_force(weighed);
    if (!lightest) continue;
    problem.budget = extract(problem).bytes - 1 - seed % 4;
    const std::optional<Rank> best = brute_force(problem);
    if (!best) continue;
    ++binding;
    for (const double slack : {0.25, 2.25, 1000.0}) {
      for (const double tolerance : {0.0, 10.0}) {
        expect_true_budget_answer(problem, std::get<0>(*best), std::get<0>(*lightest), slack,
                                  tolerance);
      }
    }
  }
  EXPECT_GT(binding, 100);
}

// The sweep takes every problem that brute force can judge, so the others are tried alone.
TEST(RandomProblems, TheIntegerProgramAndTheLandmarksAgreeWithTheSweep) {
  const Limits limits({});
  int compared = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Problem problem = random_problem(seed, 30);
    // A dear way out for each class, which the solvers' first answer then takes.
    for (ClassId id = 0; id < problem.class_count; ++id) {
      problem.start.push_back(problem.add_node({.owner = id, .cost = 40}));
    }
    std::erase_if(problem.nodes, [](const Node& node) {
      return node.cost == kUnusable || std::ranges::contains(node.children, node.owner);
    });
    const Pricing pricing = whole(problem);
    const std::optional<Progress> swept = sweep(pricing.graph, limits);
    if (!swept || !swept->solved()) continue;
    ++compared;
    Choices dear(problem.class_count);
    for (ClassId id = 0; id < dear.size(); ++id) dear[id] = pricing.graph.members[id].back();
    Progress progress{.best = trim(pricing.graph, dear)};
    solve_integer_program(pricing.graph, std::nullopt, limits, progress);
    ASSERT_EQ(progress.best.price.ticks, swept->bound);
    ASSERT_TRUE(progress.solved());
    std::vector<std::int64_t> ticks;
    for (const PricedNode& node : pricing.graph.nodes) ticks.push_back(node.price.ticks);
    ASSERT_LE(find_landmarks(pricing.graph, ticks, limits).bound, swept->bound);
  }
  EXPECT_GT(compared, 200);
}

TEST(Networks, AreSolvedToTheOptimum) {
  for (const NetworkShape& shape : {NetworkShape{.layers = 40},
                                    {.layers = 40, .two_layouts = false},
                                    {.layers = 10, .branch_depth = 8},
                                    {.layers = 20, .repeated = true}}) {
    const Problem problem = network_problem(shape);
    const Selection exact = extract(problem);
    const Selection greedy = extract(problem, kGreedy);
    EXPECT_EQ(exact.gap(), 0);
    EXPECT_LE(exact.cost, greedy.cost);
    EXPECT_LT(greedy.cost, evaluate(problem, problem.start).cost);
  }
}

TEST(Networks, TheIntegerProgramProvesTheSweepsOptimum) {
  const Problem problem = network_problem({.layers = 3});
  const Pricing pricing = whole(problem);
  Progress progress{.best = trim(pricing.graph, problem.start)};
  solve_integer_program(pricing.graph, std::nullopt, Limits({}), progress);
  EXPECT_NEAR(cost_of(progress.best.price.ticks, pricing), extract(problem).cost, 1e-3);
  EXPECT_TRUE(progress.solved());
}

// Each layer may use one of several constants, which stay awaited until the end of the sweep.
TEST(Networks, ANarrowedSweepKeepsATrueBound) {
  constexpr ClassId kConstants = 8;
  Problem problem{.class_count = kConstants};
  for (ClassId id = 0; id < kConstants; ++id) problem.add_node({id, {}, 5.0 + id});
  ClassId last = problem.add_class();
  problem.add_node({last, {}, 0});
  for (ClassId layer = 0; layer < 3 * kConstants; ++layer) {
    const ClassId next = problem.add_class();
    problem.add_node({next, {last}, 13});
    problem.add_node({next, {last, layer % kConstants}, 10});
    last = next;
  }
  problem.roots = {last};
  const Pricing pricing = whole(problem);
  const Progress exact = sweep(pricing.graph, Limits({.effort = 10})).value();
  const Progress rough = sweep(pricing.graph, Limits({.effort = 0.1})).value();
  EXPECT_TRUE(exact.solved());
  EXPECT_NEAR(cost_of(exact.bound, pricing), 24 * 13 - 4 - 3 - 2 - 1, 1e-6);
  EXPECT_LT(rough.bound, exact.bound);
  EXPECT_GE(rough.best.price.ticks, exact.bound);
}

TEST(Networks, BridgingWidePlacesKeepsTheOptimum) {
  for (unsigned seed = 1; seed <= 5; ++seed) {
    const Pricing pricing = whole(network_problem({.layers = 8, .branches = 4, .seed = seed}));
    const Progress swept = sweep(pricing.graph, Limits({.effort = 10})).value();
    const Progress bridged = sweep(pricing.graph, Limits({.effort = 0.1})).value();
    ASSERT_TRUE(swept.solved());
    EXPECT_LE(bridged.bound, swept.bound);
    EXPECT_LT(bridged.gap(), 1e-3);
  }
  EXPECT_LT(extract(network_problem({.layers = 8, .branches = 10})).gap(), 1e-3);
}

TEST(Networks, NodesWithManyChildrenKeepTheOptimum) {
  for (unsigned seed = 1; seed <= 3; ++seed) {
    const Problem problem = network_problem(
        {.layers = 36, .branches = 1, .branch_depth = 0, .dense_inputs = 36, .seed = seed});
    const PricedGraph graph = whole(problem).graph;
    const Progress swept = sweep(graph, Limits({})).value();
    const Progress other = solve(graph, problem.start, Solvers::kAllButSweep, Limits({}));
    EXPECT_LE(swept.best.price.ticks, other.best.price.ticks);
    EXPECT_GE(swept.best.price.ticks, other.bound);
    EXPECT_TRUE(swept.solved());
  }
}

TEST(Networks, ABindingBudgetIsSharedOutAmongEqualLayers) {
  Problem problem =
      network_problem({.layers = 30, .two_layouts = false, .repeated = true, .seed = 2});
  const Selection start = evaluate(problem, problem.start);
  const Selection free = extract(problem);
  ASSERT_GT(free.bytes, start.bytes);
  problem.budget = (start.bytes + free.bytes) / 2;
  const Selection selection = extract(problem);
  EXPECT_LE(selection.bytes, problem.budget);
  EXPECT_NEAR(selection.cost, (start.cost + free.cost) / 2, 1e-6);
  EXPECT_LT(selection.gap(), 1e-6);
}

// Each of two chains may compute a layer through a fan, whose large weights the chains share.
ClassId add_fan_layer(Problem& problem, ClassId input, const std::vector<ClassId>& weights,
                      double gain) {
  const ClassId output = problem.add_class();
  problem.add_node({output, {input}, 100 + gain});
  Node joined{.owner = output, .cost = 100.0 - static_cast<double>(weights.size())};
  for (const ClassId weight : weights) {
    joined.children.push_back(problem.add_class());
    problem.add_node({joined.children.back(), {input, weight}, 1});
  }
  problem.add_node(joined);
  return output;
}

TEST(Networks, AKnapsackOfFansWithSharedWeightsEndsAtItsOptimum) {
  constexpr int kLayers = 30;
  constexpr int kFan = 36;
  constexpr int kRoom = 700;
  for (unsigned seed = 1; seed <= 3; ++seed) {
    std::mt19937 random(seed);
    Problem problem{.class_count = 1, .nodes = {{0, {}, 0}}, .roots = {0, 0}};
    problem.budget = kFan * kRoom;
    std::vector<double> most_gain(kRoom + 1);
    double plain_cost = 0;
    for (int layer = 0; layer < kLayers; ++layer) {
      const int size = 20 + static_cast<int>(random() % 200);
      const double gain = size + static_cast<double>(random() % 40);
      std::vector<ClassId> weights(kFan);
      for (ClassId& weight : weights) {
        weight = problem.add_class();
        problem.add_node({.owner = weight, .bytes = size});
      }
      for (ClassId& last : problem.roots) last = add_fan_layer(problem, last, weights, gain);
      plain_cost += 2 * (100 + gain);
      for (int room = kRoom; room >= size; --room) {
        most_gain[room] = std::max(most_gain[room], most_gain[room - size] + 2 * gain);
      }
    }
    const Selection selection = extract(problem);
    EXPECT_LE(selection.bytes, problem.budget);
    EXPECT_LE(selection.lower_bound, plain_cost - most_gain[kRoom] + 1e-6);
    EXPECT_LT(selection.gap(), 1e-3);
  }
}

TEST(Networks, RunsRepeat) {
  const Problem problem = network_problem({.layers = 6, .dense_inputs = 3});
  EXPECT_EQ(extract(problem, {.effort = 0.01}).choices, extract(problem, {.effort = 0.01}).choices);
}

TEST(Networks, NoTimeAtAllStillGivesAValidAnswer) {
  const Problem problem = network_problem({.layers = 6});
  const Selection hasty = extract(problem, {.time_limit = 0});
  EXPECT_LE(hasty.cost, evaluate(problem, problem.start).cost);
  EXPECT_LE(hasty.lower_bound, extract(problem).cost);
}

// Adds a tensor in two layouts, computed from `inputs`; returns its plain class.
ClassId add_two_layouts(Problem& problem, const std::vector<ClassId>& inputs, double plain_cost,
                        double blocked_cost) {
  const ClassId plain = problem.add_class();
  const ClassId blocked = problem.add_class();
  std::vector<ClassId> blocked_inputs = inputs;
  for (ClassId& input : blocked_inputs) ++input;
  problem.add_node({plain, inputs, plain_cost});
  problem.add_node({blocked, blocked_inputs, blocked_cost});
  problem.add_node({plain, {blocked}, 3});
  problem.add_node({blocked, {plain}, 3});
  return plain;
}

TEST(LargeGraphs, ADeepChainStaysInTheFasterLayout) {
  constexpr int kDepth = 25000;
  Problem problem;
  ClassId last = add_two_layouts(problem, {}, 0, kUnusable);
  for (int i = 0; i < kDepth; ++i) last = add_two_layouts(problem, {last}, 2, 1);
  problem.roots = {last};
  for (const Options& options : {Options{}, kGreedy}) {
    const Selection selection = extract(problem, options);
    EXPECT_EQ(selection.cost, kDepth + 6);
    EXPECT_EQ(selection.gap(), 0);
  }
}

TEST(LargeGraphs, AWideFanStaysInTheFasterLayout) {
  constexpr int kWidth = 25000;
  Problem problem;
  const ClassId input = add_two_layouts(problem, {}, 0, kUnusable);
  std::vector<ClassId> branches(kWidth);
  for (ClassId& branch : branches) branch = add_two_layouts(problem, {input}, 2, 1);
  problem.roots = {add_two_layouts(problem, branches, 1, 1)};
  const Selection selection = extract(problem);
  EXPECT_EQ(selection.cost, kWidth + 7);
  EXPECT_EQ(selection.gap(), 0);
}

TEST(Variants, UndoTheMerge) {
  const std::vector<Selection> variants = extract_variants(mergeable(20), 2);
  ASSERT_EQ(variants.size(), 2);
  EXPECT_EQ(variants[0].cost, 24);
  EXPECT_EQ(variants[1].cost, 31);
}

TEST(Variants, AreDistinctSortedAndWithinTheBudget) {
  Problem problem = network_problem({.layers = 4, .two_layouts = false});
  problem.budget = evaluate(problem, problem.start).bytes + 200;
  const std::vector<Selection> variants = extract_variants(problem, 5);
  std::set<Choices> distinct;
  for (const Selection& variant : variants) {
    distinct.insert(variant.choices);
    EXPECT_LE(variant.bytes, problem.budget);
  }
  EXPECT_EQ(distinct.size(), 5);
  EXPECT_TRUE(std::ranges::is_sorted(variants, {}, &Selection::cost));
}

TEST(Variants, AProblemWithoutChoicesHasOne) {
  EXPECT_EQ(extract_variants({1, {{0, {}, 1}}, {0}}, 4).size(), 1);
}

}  // namespace
}  // namespace onnxsat::extract
