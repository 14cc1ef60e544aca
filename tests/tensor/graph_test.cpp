#include "tensor/graph.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "io/error.h"
#include "tensor/operator.h"

namespace onnxsat::tensor {
namespace {

constexpr ElementType kFloat = ElementType::float32;

TEST(Graph, InfersSymbolicShapes) {
  Graph graph;
  const ValueId x = graph.add_input("x", {kFloat, Shape{dimension("n"), 3, 2 * dimension("h"), 8}});
  const ValueId w = graph.add_input("w", {kFloat, Shape{5, 3, 3, 3}});
  const ValueId y =
      graph.add("Conv", {x, w}, {{"strides", Terms{2, 2}}, {"pads", Terms{1, 1, 1, 1}}});
  EXPECT_EQ(to_string(graph[y].type), "float[n, 5, h, 4]");
}

TEST(Graph, RefusesOperandsThatCannotBeValid) {
  Graph graph;
  const ValueId x = graph.add_input("x", {kFloat, Shape{2, 3}});
  EXPECT_THROW(graph.add("MatMul", {x, x}), Error);
}

TEST(Graph, SortsNodesAndFindsACycle) {
  Graph graph;
  const ValueId y =
      graph.add("Neg", {graph.add("Relu", {graph.add_input("x", {kFloat, Shape{2}})})});
  std::ranges::reverse(graph.nodes);
  EXPECT_FALSE(sort_nodes(graph));
  EXPECT_EQ(graph.nodes[0].op.type, "Relu");
  graph.nodes[0].inputs = {y};
  EXPECT_TRUE(sort_nodes(graph));
}

TEST(Compute, IntegerDivisionTruncatesAndRefusesZero) {
  const Op divide = make_op("Div", {}, 1);
  const Tensor dividends = Tensor::list({{-7, 7}});
  EXPECT_EQ(compute(divide, {{dividends, Tensor::list({{2, -2}})}}), Tensor::list({{-3, -3}}));
  EXPECT_FALSE(compute(divide, {{dividends, Tensor::list({{2, 0}})}}));
}

TEST(Convert, RoundsToHalfPrecision) {
  EXPECT_EQ(convert(2049.0, ElementType::float16), Scalar(2048.0));
  EXPECT_EQ(convert(65520.0, ElementType::float16), Scalar(HUGE_VAL));
  EXPECT_EQ(convert(0x1p-24, ElementType::float16), Scalar(0x1p-24));
  EXPECT_EQ(convert(0.0, ElementType::bfloat16), Scalar(0.0));
}

}  // namespace
}  // namespace onnxsat::tensor
