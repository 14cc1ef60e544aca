#include <gtest/gtest.h>

#include <random>

#include "cost/examples.h"
#include "cost/measuring/observed_sizes.h"
#include "cost/target/work.h"

namespace onnxsat::cost {
namespace {

const std::string kImage =
    "float[1,32,16,16] x, float[32,32,1,1] w, float[32,32,1,1] w2, float[32] wv, float[32,1,1] wk";

Estimate on_image(const std::string& nodes, const Context& context = target()) {
  return estimate(graph_of(kImage, nodes, context.opset), context);
}

// Without those that make a zero bias.
std::vector<NodeCost> running_nodes(const Estimate& cost) {
  std::vector<NodeCost> nodes = cost.nodes;
  std::erase_if(nodes, [](const NodeCost& node) { return node.device.empty(); });
  return nodes;
}

double steps_of(const std::string& inputs, const std::string& node) {
  const tensor::Graph graph = graph_of(inputs, node);
  const SingleWays single = single_ways(graph, true);
  const Context context = target();
  const Workload workload(single.alternatives, context);
  const Way& way = workload.way({single.results.back(), 0});
  std::vector<const SizedTensor*> operands;
  for (const std::uint32_t operand : way.operands) operands.push_back(&workload[operand]);
  return count_steps(*way.op, operands, workload[single.results.back()]);
}

TEST(Work, ComesFromTheOperatorsFormula) {
  EXPECT_EQ(steps_of("float[5,7,11] x, float[11,3] w", "y = MatMul(x, w)"), 5 * 7 * 11 * 3);
  EXPECT_EQ(steps_of("float[11,7] x, float[3,11] w", "y = Gemm<transA=1, transB=1>(x, w)"),
            7 * 11 * 3);
  EXPECT_EQ(steps_of("float[2,6,9,9] x, float[4,3,3,3] w", "y = Conv<group=2>(x, w)"),
            2 * 4 * 7 * 7 * 3 * 9);
  EXPECT_EQ(steps_of("float[1,2,9,9] x", "y = MaxPool<kernel_shape=[3,3]>(x)"), 2 * 7 * 7 * 9);
}

TEST(Work, CountsARowsStatisticsOnceForEachRow) {
  EXPECT_EQ(steps_of("float[8,100] x, float[100] w", "y = LayerNormalization(x, w, w)"), 800);
  EXPECT_EQ(steps_of("float[8,100] x", "y = Softmax(x)"), 800);
}

TEST(Estimate, FusesAConvWithItsWholeEpilogue) {
  const Estimate cost = on_image(R"(a = Conv(x, w) b = BatchNormalization(a, wv, wv, wv, wv)
      c = Mul(b, wk) d = Add(c, wk) y = Relu(d))");
  const std::vector<NodeCost> nodes = running_nodes(cost);
  ASSERT_EQ(nodes.size(), 5U);
  for (const NodeCost& node : nodes) {
    EXPECT_EQ(cost.nodes[node.kernel].time, nodes[0].time);
    EXPECT_EQ(node.layout, "blocked");
  }
  EXPECT_EQ(cost.total, on_image("a = Conv(x, w) y = Relu(a)").total);
  EXPECT_EQ(cost.conversions.size(), 2U);
}

TEST(Estimate, DoesNotFuseThroughAValueWithAnotherReader) {
  EXPECT_EQ(kernels_named(on_image("a = Conv(x, w) y = Relu(a) z = Tanh(a)"), "Relu"), 1);
}

TEST(Estimate, FusesAResidualOnlyIfBothSidesWereWrittenBlocked) {
  EXPECT_EQ(kernels_named(on_image("a = Conv(x, w) b = Conv(x, w2) y = Add(a, b)"), "Add"), 0);
  EXPECT_EQ(kernels_named(on_image("a = Conv(x, w) y = Add(a, x)"), "Add"), 1);
}

TEST(Estimate, AnAddButNoSumJoinsAPlainConvWithABias) {
  const auto kernels = [](const std::string& nodes) {
    const auto graph =
        graph_of("float[1,30,8,8] x, float[30,30,1,1] w, float[30] wb", "n = Neg(x) " + nodes);
    return kernels_named(estimate(graph, target()), "Relu");
  };
  EXPECT_EQ(kernels("a = Conv(x, w, wb) b = Add(a, n) y = Relu(b)"), 0);
  EXPECT_EQ(kernels("a = Conv(x, w, wb) b = Sum(a, n) y = Relu(b)"), 1);
  EXPECT_EQ(kernels("a = Conv(x, w) b = Add(a, n) y = Relu(b)"), 1);
}

TEST(Estimate, KeepsToTheOpsetLimitsOfTheBlockedLayout) {
  const std::string nodes = R"(a = Conv(x, w) b = Relu(a)
      c = BatchNormalization(b, wv, wv, wv, wv) y = Conv(c, w2))";
  EXPECT_EQ(on_image(nodes, target("ort-cpu", 14)).conversions.size(), 2U);
  EXPECT_EQ(on_image(nodes, target("ort-cpu", 15)).conversions.size(), 4U);
  EXPECT_EQ(on_image(nodes, target("ort-cpu", 22)).conversions.size(), 0U);
  EXPECT_EQ(kernels_named(on_image(nodes, target("ort-cpu", 22)), "Relu"), 1);
}

TEST(Estimate, TheGenericTargetFusesNothing) {
  const Estimate cost = on_image("a = Conv(x, w) y = Relu(a)", target("generic"));
  EXPECT_EQ(kernels_named(cost, "Relu"), 1);
  EXPECT_TRUE(cost.conversions.empty());
}

TEST(Estimate, WhatIsComputedFromWeightsIsFree) {
  EXPECT_EQ(on_image("v = Mul(w, w2) y = Conv(x, v)").total, on_image("y = Conv(x, w)").total);
}

TEST(Estimate, TheSlicesOfASplitShareALaunch) {
  const Estimate cost = on_image("a, b, c, d = Split<axis=1>(x)", target("gpu"));
  const auto slices = std::ranges::find(cost.operators, "Slice", &OperatorCost::name);
  ASSERT_EQ(slices->kernels, 4);
  EXPECT_NEAR(slices->time, 6, 0.5);
}

TEST(Estimate, SaysWhereEachNodeRunsAndWhatTheTransfersCost) {
  const Estimate cost = on_image("a = Conv(x, w) b = Erf(a) y = Conv(b, w2)", target("npu"));
  EXPECT_EQ(running_nodes(cost).at(0).device, "npu");
  EXPECT_EQ(running_nodes(cost).at(0).layout, "channels-last");
  EXPECT_EQ(running_nodes(cost).at(1).device, "cpu");
  EXPECT_EQ(std::ranges::count(cost.conversions, true, &Conversion::transfer), 4);
  double parts = 0;
  for (const NodeCost& node : cost.nodes) parts += node.time;
  for (const Conversion& conversion : cost.conversions) parts += conversion.time;
  EXPECT_DOUBLE_EQ(parts, cost.total);
}

TEST(Estimate, RecognizesAQuantizedConv) {
  const Estimate cost = estimate(graph_of("uint8[1,32,16,16] x, int8[32,32,3,3] q, float w", R"(
      a = DequantizeLinear(x, w) k = DequantizeLinear(q, w) c = Conv(a, k)
      y = QuantizeLinear(c, w))"),
                                 target());
  EXPECT_EQ(kernels_named(cost, "QLinearConv"), 1);
  EXPECT_EQ(kernels_named(cost, "DequantizeLinear"), 0);
}

TEST(Estimate, CastsFloat16OnlyAtTheEnds) {
  const auto graph = graph_of("float16[64,64] x", "a = Tanh(x) b = MatMul(a, a) y = Relu(b)");
  EXPECT_EQ(estimate(graph, target()).conversions.size(), 2U);
}

TEST(Estimate, ReportsTheSizesThatItAssumes) {
  const auto graph = graph_of("float[batch,tokens,64] x, float[64,64] w", "y = MatMul(x, w)");
  Context context = target();
  const Estimate assumed = estimate(graph, context);
  EXPECT_EQ(assumed.assumed_sizes,
            (std::map<std::string, std::int64_t>{{"batch", 1}, {"tokens", 128}}));
  context.sizes = {{"batch", 10}, {"tokens", 128}};
  EXPECT_TRUE(estimate(graph, context).assumed_sizes.empty());
  EXPECT_NEAR(estimate(graph, context).total / assumed.total, 9, 1.5);
  context.sizes["tokens"] = 0;
  EXPECT_LT(estimate(graph, context).total, assumed.total);
}

TEST(Estimate, ObservesSizesThatDependOnData) {
  const Trial trial = build_trial({"int64[100] x", "y = NonZero(x)"});
  const auto sizes = observe_sizes(frontend::normalize(trial.model), trial.model, trial.inputs);
  ASSERT_EQ(sizes.size(), 1U);
  EXPECT_EQ(sizes.begin()->second, 98);
}

TEST(Estimate, AnIfCostsItsDearerBranch) {
  const std::string inputs = "float[256,256] x, bool c";
  const double product = estimate(graph_of(inputs, "y = MatMul(x, x)"), target()).total;
  const auto graph = graph_of(inputs, R"(y = If(c) <
      then_branch = a () => (float[256,256] p) { p = MatMul(x, x) },
      else_branch = b () => (float[256,256] q) { q = Neg(x) }>)");
  EXPECT_NEAR(estimate(graph, target()).total, product, 0.02 * product);
}

TEST(Estimate, ThreadsSpeedUpProductsButNotCopies) {
  Context four = target();
  four.threads = 4;
  const auto product = graph_of("float[256,256] x", "y = MatMul(x, x)");
  const auto copy = graph_of("float[256,256] x", "y = Concat<axis=0>(x, x)");
  EXPECT_LT(estimate(product, four).total, estimate(product, target()).total / 2);
  EXPECT_EQ(estimate(copy, four).total, estimate(copy, target()).total);
}

TEST(Memory, ThePeakFollowsLifetimes) {
  const auto peak = [](const std::string& nodes) {
    return estimate(graph_of("float[1000] x", nodes), target("generic")).peak_memory;
  };
  EXPECT_EQ(peak("a = Exp(x) b = Exp(a) y = Exp(b)"), 8000);
  EXPECT_EQ(peak("a = Exp(x) b = Exp(a) y = Add(b, x)"), 12000);
  EXPECT_EQ(peak("y = Flatten(x)"), 4000);
}

TEST(Memory, ReorderingFinishesOneBranchBeforeTheNext) {
  tensor::Graph graph = graph_of("float[1000] x", R"(a = Exp(x) b = Tanh(x) c = Erf(x)
      p = ReduceSum(a) q = ReduceSum(b) r = ReduceSum(c) y = Sum(p, q, r))");
  EXPECT_EQ(estimate(graph, target()).peak_memory, 16000);
  order_for_memory(graph, target());
  EXPECT_LT(estimate(graph, target()).peak_memory, 8100);
  const auto producers = tensor::producers(graph);
  for (std::uint32_t node = 0; node < graph.nodes.size(); ++node) {
    for (const tensor::ValueId input : graph.nodes[node].inputs) {
      EXPECT_TRUE(producers[index_of(input)] < node ||
                  producers[index_of(input)] == tensor::kNoProducer);
    }
  }
}

std::string random_network(std::mt19937& random) {
  const std::vector<std::string> steps = {"Conv(#, w)",
                                          "Conv(#, w2)",
                                          "Conv(#, w)",
                                          "Relu(#)",
                                          "Sigmoid(#)",
                                          "Erf(#)",
                                          "Add(#, @)",
                                          "Mul(#, @)",
                                          "Mul(#, wk)",
                                          "Add(#, wk)",
                                          "MaxPool<kernel_shape=[1,1]>(#)",
                                          "BatchNormalization(#, wv, wv, wv, wv)",
                                          "MatMul(#, @)",
                                          "Sum(#, @, x)"};
  std::vector<std::string> names = {"x"};
  std::string text;
  for (int node = 0; node < 14; ++node) {
    text += "v" + std::to_string(node) + " = ";
    for (const char letter : steps[random() % steps.size()]) {
      const std::size_t back =
          random() % std::min<std::size_t>(names.size(), letter == '#' ? 2 : 5);
      text +=
          letter == '#' || letter == '@' ? names[names.size() - 1 - back] : std::string(1, letter);
    }
    text += "\n";
    names.push_back("v" + std::to_string(node));
  }
  return text;
}

TEST(Selection, AgreesWithTheTrueCostWhereThereIsNoChoice) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 40; ++trial) {
    const std::string nodes = random_network(random);
    const tensor::Graph graph = graph_of(kImage, nodes, 14);
    const SingleWays single = single_ways(graph, true);
    for (const Context& context : {newer_runtime(14), target("ort-cpu", 14), target("generic", 14),
                                   target("gpu", 14), target("npu", 14)}) {
      const Estimate truth = estimate(graph, context);
      double expected = truth.total;
      for (const OperatorCost& entry : truth.operators)
        expected -= entry.kernels == 0 ? entry.time : 0;
      // Each node's small charge is in the selection's cost alone.
      expected += static_cast<double>(graph.nodes.size()) / 16;
      EXPECT_NEAR(select(single.alternatives, context).cost, expected, 0.01 * expected)
          << name_of(*context.profile) << "\n"
          << nodes;
    }
  }
}

}  // namespace
}  // namespace onnxsat::cost
