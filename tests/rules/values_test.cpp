#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "rules/saturation/snapshot.h"
#include "rules/values/analysis.h"
#include "tensor/magnitudes.h"

namespace onnxsat::rules {
namespace {

using namespace tensor;

class Values : public testing::Test {
 protected:
  ValueId number(double value) {
    return graph.add_constant(Tensor::scalar(ElementType::float32, value));
  }
  ValueId learned(const Tensor::Sizes& sizes) {
    std::vector<Scalar> values(product(to_shape(sizes)).as_integer().value());
    for (Scalar& value : values) value = std::uniform_real_distribution(-1.0, 1.0)(random);
    return graph.add_constant(Tensor::from_scalars(ElementType::float32, sizes, values));
  }
  ValueId opaque(const std::string& type, std::vector<ValueId> operands, std::string domain = "") {
    const ValueId result = graph.add_value({"", graph[x].type});
    graph.nodes.push_back(
        {{.type = type, .domain = std::move(domain)}, std::move(operands), {result}});
    return result;
  }
  Contents contents(ValueId value) const { return ValueAnalysis(graph).contents(value); }
  Demand demand(ValueId value) const { return ValueAnalysis(graph).demand(value); }

  Graph graph;
  std::mt19937 random{1};
  const ValueId x = graph.add_input("x", {ElementType::float32, Shape{8, 8}});
  const ValueId ids = graph.add_input("ids", {ElementType::int64, Shape{8}});
};

TEST_F(Values, ANanComesFromInputsPolesDomainsAndOverflow) {
  const ValueId rows = graph.add("Gather", {learned({8, 8}), ids});
  const ValueId sums = graph.add("MatMul", {rows, learned({8, 8})});
  EXPECT_FALSE(contents(x).is_finite());
  EXPECT_TRUE(contents(sums).is_finite());
  EXPECT_FALSE(contents(graph.add("Div", {rows, sums})).is_finite());
  EXPECT_TRUE(contents(graph.add("Sqrt", {sums})).may_be_nan);
  EXPECT_TRUE(contents(graph.add("Exp", {sums})).may_be_infinite);
  EXPECT_TRUE(contents(graph.add("Mul", {sums, number(1e30)})).may_be_infinite);
  EXPECT_TRUE(contents(graph.add("Log", {graph.add("Relu", {sums})})).may_be_mask);
  const ValueId variance = graph.add("Add", {graph.add("Mul", {sums, sums}), number(1e-6)});
  EXPECT_TRUE(contents(graph.add("Div", {sums, graph.add("Sqrt", {variance})})).is_finite());
}

TEST_F(Values, AGuardEndsANan) {
  const ValueId weights = graph.add("Softmax", {x});
  const ValueId guarded = graph.add("Where", {graph.add("IsNaN", {weights}), number(0), weights});
  EXPECT_TRUE(contents(guarded).is_finite());
  EXPECT_TRUE(demand(x).has(Demand::kNonFinite));
}

TEST_F(Values, AnOperatorWithoutAnEntryGetsTheSafeAnswer) {
  const ValueId result = opaque("Relu", {x}, "acme");
  EXPECT_EQ(demand(x).needs, Demand::kEverything);
  EXPECT_TRUE(contents(result).may_be_mask);
}

TEST_F(Values, WhatSteersAnOperatorIsAStep) {
  const ValueId scales = graph.add("Neg", {graph.add_input("s", graph[x].type)});
  opaque("Resize", {x, kAbsent, scales});
  EXPECT_EQ(demand(x).needs, 0U);
  EXPECT_TRUE(demand(scales).has(Demand::kBits));
}

TEST_F(Values, ASumOfLearnedWeightsKeepsOnlyZerosAndALearnedBiasNotEvenThose) {
  const ValueId other = graph.add_input("other", graph[x].type);
  const ValueId counted = graph.add_input("counted", graph[x].type);
  const ValueId ones = graph.add("Expand", {number(1)}, {{"shape", Terms{8, 8}}});
  graph.add("Floor", {graph.add("MatMul", {x, learned({8, 8})})});
  graph.add("Floor", {graph.add("Gemm", {other, learned({8, 8}), learned({8})})});
  graph.add("Floor", {graph.add("MatMul", {counted, ones})});
  EXPECT_EQ(demand(x).needs, Demand::kZeros);
  EXPECT_EQ(demand(other).needs, 0U);
  EXPECT_TRUE(demand(counted).has(Demand::kBits));
}

TEST_F(Values, AddingAHugeConstantIsAStepAndAMaskIsNot) {
  const ValueId sums = graph.add("Gemm", {x, learned({8, 8}), learned({8})});
  const ValueId raised = graph.add("Add", {sums, number(12582912)});
  graph.add("Sub", {raised, number(12582912)});
  const ValueId scores = graph.add("Neg", {x});
  const std::vector<Scalar> mask = {0.0, 0.0, 0.0, 0.0, -1e9, -1e9, -1e9, -1e9};
  graph.add("Add",
            {scores, graph.add_constant(Tensor::from_scalars(ElementType::float32, {8}, mask))});
  EXPECT_TRUE(demand(raised).has(Demand::kBits));
  EXPECT_EQ(demand(scores).needs, 0U);
}

TEST_F(Values, TermsThatMayCancelBeforeAnEdgeKeepTheirBits) {
  const ValueId term = graph.add("Div", {x, number(14)});
  graph.add("Sqrt", {graph.add("Sub", {term, number(3)})});
  const ValueId square = graph.add("Pow", {x, number(2)});
  graph.add("Sqrt", {graph.add("Add", {square, number(1e-6)})});
  EXPECT_TRUE(demand(term).has(Demand::kBits));
  EXPECT_EQ(demand(square).needs, Demand::kZeros);
}

TEST_F(Values, WhatMaySitOnAConstantIsExactAgain) {
  const ValueId sums = graph.add("MatMul", {x, learned({8, 8})});
  const ValueId rectified = graph.add("Relu", {sums});
  EXPECT_EQ(contents(rectified).grain, Grain::noisy);
  EXPECT_EQ(contents(graph.add("Add", {sums, learned({8})})).grain, Grain::generic);
  for (const ValueId value :
       {graph.add("Max", {sums, number(41)}), graph.add("Min", {sums, number(41)}),
        graph.add("Exp", {sums}), graph.add("Add", {sums, number(41)}),
        graph.add("Add", {rectified, learned({8})}), graph.add("Div", {sums, rectified})}) {
    EXPECT_EQ(contents(value).grain, Grain::exact);
  }
}

TEST_F(Values, ALogarithmBeforeAnEdgeNeedsAnExactOne) {
  const ValueId ratio = graph.add("Div", {x, number(41)});
  graph.add("Sqrt", {graph.add("Log", {ratio})});
  EXPECT_TRUE(demand(ratio).has(Demand::kBits));
}

TEST_F(Values, GainsMultiplyAlongAChain) {
  graph.add("Div", {graph.add("Mul", {x, number(4)}), number(0.125)});
  EXPECT_EQ(demand(x).gain, 32);
}

TEST_F(Values, RangesHoldWhatOperatorsCompute) {
  std::vector<ValueId> values = {learned({8, 8}), learned({8, 8}), number(2), number(-0.5)};
  std::vector<const Operator*> entries;
  for (const Operator& entry : operators()) {
    if (entry.in_class("Unary") || entry.in_class("Binary")) entries.push_back(&entry);
  }
  for (int step = 0; step < 300; ++step) {
    const Operator& entry = *entries[random() % entries.size()];
    std::vector<ValueId> operands;
    while (operands.size() < entry.operands.size() + (entry.variadic ? 1 : 0))
      operands.push_back(values[random() % values.size()]);
    values.push_back(graph.add(entry.name, operands));
  }
  const ValueAnalysis analysis(graph);
  for (const Node& node : graph.nodes) {
    std::vector<Tensor> operands;
    for (const ValueId input : node.inputs) operands.push_back(graph[input].data.value());
    const Tensor& result = graph[node.outputs[0]].data.emplace(compute(node.op, operands).value());
    const Contents& bound = analysis.contents(node.outputs[0]);
    const double slack = 1e-4 * (bound.range.is_bounded() ? bound.range.magnitude() : 1);
    for (std::int64_t i = 0; i < result.count(); ++i) {
      const double value = to_double(result.at(i));
      ASSERT_TRUE(!std::isnan(value) || bound.may_be_nan) << node.op.type;
      ASSERT_TRUE(!std::isinf(value) || bound.may_be_infinite) << node.op.type;
      ASSERT_FALSE(value < bound.range.least - slack || value > bound.range.greatest + slack)
          << node.op.type;
    }
  }
}

// The two quotients become one e-class only after the first has been given another form.
TEST_F(Values, AFormIsWithdrawnWhenAMergeBringsAStepToIt) {
  const ValueId width = number(41);
  graph.add_output("free", graph.add("Div", {graph.add("Identity", {x}), width}));
  graph.add_output("row", graph.add("Floor", {graph.add("Div", {x, width})}));
  std::vector<const Rule*> rules;
  for (const Rule& rule : builtin_rules()) {
    if (!rule.is_way_out) rules.push_back(&rule);
  }
  TensorEGraph egraph(graph, constant_values(graph));
  Saturator saturator(egraph, rules);
  saturator.run({});
  ASSERT_TRUE(egraph.contains(*find_operator("Mul")));
  const Snapshot snapshot(egraph);
  for (const auto& value : snapshot.alternatives().values) {
    for (const auto& way : value.ways) EXPECT_FALSE(way.op != nullptr && way.op->is("Mul"));
  }
}

TEST_F(Values, TheDivisorOfARightSideAsksNothingOfTheModel) {
  const ValueId image = graph.add("Reshape", {x}, {{"shape", Terms{1, 4, 4, 4}}});
  const ValueId scaled = graph.add("Mul", {graph.add("Mul", {image, number(3)}), number(0.7)});
  graph.add_output("y", graph.add("LRN", {scaled}, {{"size", Term(3)}}));
  std::vector<const Rule*> rules;
  for (const Rule& rule : builtin_rules()) {
    if (!rule.is_way_out) rules.push_back(&rule);
  }
  TensorEGraph egraph(graph, constant_values(graph));
  Saturator(egraph, rules).run({});
  ASSERT_TRUE(egraph.contains(*find_operator("Div")));
  EXPECT_EQ(egraph.fact(egraph.class_of(scaled)).demand.needs, 0U);
}

TEST_F(Values, AChainOfShiftsFoldsWithFewNodes) {
  constexpr int kLinks = 256;
  ValueId sum = x;
  for (int link = 0; link < kLinks; ++link)
    sum = graph.add("Add", {sum, number(0.01 + 1e-4 * link)});
  graph.add_output("y", sum);
  TensorEGraph egraph(graph, constant_values(graph));
  Saturator saturator(
      egraph, std::vector{&*std::ranges::find(builtin_rules(), "collect_shifts", &Rule::name)});
  saturator.run({.max_iterations = 20});
  EXPECT_EQ(saturator.applications().size(), kLinks - 1U);
  EXPECT_TRUE(std::ranges::any_of(egraph.engine().nodes(egraph.class_of(sum)), [&](NodeId node) {
    return egraph.operands(node)[0] == egraph.class_of(x);
  }));
}

TEST(Magnitudes, AreThoseOfTheElementsInEveryFloatType) {
  std::vector<Scalar> values(300, 2.0);
  values[7] = -0.25;
  values[290] = 0.0;
  values[299] = 96.0;
  for (const ElementType type :
       {ElementType::float16, ElementType::bfloat16, ElementType::float32, ElementType::float64}) {
    const Magnitudes found = magnitudes_of(Tensor::from_scalars(type, {300}, values));
    EXPECT_EQ(found.largest, 96);
    EXPECT_EQ(found.least, 0.25);
    EXPECT_TRUE(found.has_zero && found.has_negative && found.has_positive);
  }
}

}  // namespace
}  // namespace onnxsat::rules
