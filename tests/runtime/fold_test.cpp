#include "runtime/fold.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "frontend/model_file.h"
#include "frontend/normalize.h"

namespace onnxsat::runtime {
namespace {

using namespace tensor;

struct Folded {
  Graph graph;
  FoldReport report;

  [[nodiscard]] double result(std::int64_t position = 0) const {
    return to_double(graph[graph.outputs[0].value].data.value().at(position));
  }
};

Folded folded(std::string_view text, std::int64_t spare_bytes = 0) {
  const Model model =
      frontend::parse_model(fmt::format("<ir_version: 8, opset_import: [\"\": 17]> g {}", text));
  Folded result{frontend::normalize(model, {.evaluate = evaluate_constants})};
  result.report = fold_constants(result.graph, plan_folding(result.graph, spare_bytes), model);
  return result;
}

ValueId add_weight(Graph& graph) {
  return graph.add_constant(
      Tensor::from_bytes(ElementType::float32, {64, 64}, std::string(64 * 64 * 4, 'a')));
}

TEST(Fold, StoresABlowUpOnlyWithinTheBudget) {
  const char* text =
      R"((float[64,64] x) => (float[64,64] y) <int64[2] s = {64, 64}, float a = {2}> {
      b = Sqrt(a)
      c = Expand(b, s)
      y = Add(x, c) })";
  EXPECT_EQ(folded(text, 16'000).graph.nodes.size(), 2);
  EXPECT_EQ(folded(text, 17'000).graph.nodes.size(), 1);
}

TEST(Fold, CopiesAWeightThatIsStillUsedOnlyWithinTheBudget) {
  Graph graph;
  const ValueId x = graph.add_input("x", {ElementType::float32, Shape{64, 64}});
  const ValueId weight = add_weight(graph);
  const ValueId copy = graph.add("Transpose", {weight});
  graph.add_output("y", graph.add("MatMul", {x, copy}));
  EXPECT_TRUE(plan_folding(graph, 0)[index_of(copy)]);
  graph.add_output("z", graph.add("MatMul", {x, weight}));
  EXPECT_FALSE(plan_folding(graph, 0)[index_of(copy)]);
  EXPECT_TRUE(plan_folding(graph, 20'000)[index_of(copy)]);
}

TEST(Fold, DoesNotCopyAWeightThatOnlyChangesShape) {
  Graph graph;
  const ValueId weight = add_weight(graph);
  const char* bytes = graph[weight].data->bytes().data();
  graph.add_output("y", graph.add("Reshape", {weight}, {{"shape", Terms{4096}}}));
  fold_constants(graph, plan_folding(graph, 0), {});
  EXPECT_EQ(static_cast<const void*>(graph[graph.outputs[0].value].data->bytes().data()), bytes);
}

TEST(Fold, NeverStartsOnAHugeIntermediate) {
  EXPECT_EQ(folded(R"(() => (float[1,1] y) <int64[2] s = {1000000, 1000000}> {
      a = ConstantOfShape(s)
      y = ReduceSum(a) })",
                   1 << 20)
                .graph.nodes.size(),
            2);
}

TEST(Fold, ReportsOverflowAndUnderflowThatMatters) {
  const auto damaged = [](const char* type, const char* a, const char* b, const char* reader) {
    return folded(fmt::format("({0}[2] x) => ({0}[2] y) <{0}[2] a = {1}, {0}[2] b = {2}> "
                              "{{ c = Mul(a, b) y = {3}(x, c) }}",
                              type, a, b, reader))
        .report.damaged.size();
  };
  EXPECT_EQ(damaged("float", "{1e10, 0}", "{1e10, 1e-30}", "Mul"), 0);
  EXPECT_EQ(damaged("float", "{1e30, 1}", "{1e30, 1}", "Add"), 1);
  EXPECT_EQ(damaged("float", "{1e-30, 1}", "{1e-30, 1}", "Mul"), 1);
  EXPECT_EQ(damaged("float", "{1e-30, 1}", "{1e-30, 1}", "Add"), 0);
  EXPECT_EQ(damaged("float", "{1e-30, 0}", "{1e-30, 1}", "Add"), 1);
  // 256 and 512, as bit patterns.
  EXPECT_EQ(damaged("float16", "{23552, 0}", "{24576, 0}", "Mul"), 1);
}

TEST(Fold, RoundsHalfPrecisionOnceButAtEveryCast) {
  // 2048 + 1 + 1 is 2048 if each step rounds to float16.
  const char* text =
      "() => (float y) <float16 big = {{26624}}, float16 one = {{15360}}> "
      "{{ a = Add(big, one) b = {}(a) c = Add(b, one) y = Cast<to = 1>(c) }}";
  EXPECT_EQ(folded(fmt::format(fmt::runtime(text), "Identity")).result(), 2050);
  EXPECT_EQ(folded(fmt::format(fmt::runtime(text), "Cast<to = 10>")).result(), 2048);
}

TEST(Fold, ComputesInBfloat16) {
  EXPECT_EQ(folded("() => (bfloat16[1] y) <bfloat16[1,1] a = {16448}, bfloat16[1] b = {16384}> "
                   "{ y = MatMul(a, b) }")
                .result(),
            6);
}

TEST(Fold, LeavesANodeThatCannotBeComputed) {
  for (const char* type : {"Div", "Mod"}) {
    const Folded result = folded(fmt::format(
        "() => (int64 y) <int64 a = {{1}}, int64 b = {{0}}> {{ c = {}(a, b) y = Neg(c) }}", type));
    EXPECT_EQ(result.graph.nodes.size(), 2);
    EXPECT_FALSE(result.report.failed.empty());
  }
}

TEST(Fold, RunsAShortLoopOverConstants) {
  EXPECT_EQ(folded(R"(() => (float y) <int64 n = {5}, float one = {1}> {
      y = Loop(n, "", one) <body = b (int64 i, bool c, float v) => (bool d, float w) {
        d = Identity(c)
        w = Add(v, v) }> })")
                .result(),
            32);
}

}  // namespace
}  // namespace onnxsat::runtime
