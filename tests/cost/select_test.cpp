#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cost/examples.h"
#include "extract/egraph_json.h"

namespace onnxsat::cost {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Rewritten three_products() {
  return {
      "float[128,256] x, float[256,256] w1, float[256,256] w2, float[256,256] w3, float[256,768] w",
      R"(a = MatMul(x, w1) b = MatMul(x, w2) c = MatMul(x, w3)
             p = Relu(a) q = Tanh(b) r = Sigmoid(c)
             all = MatMul(x, w) a_new, b_new, c_new = Split<axis=1>(all))"};
}

TEST(Selection, MergesParallelProductsWhereLaunchesAreDear) {
  const Rewritten model = three_products();
  EXPECT_THAT(model.changed(select(model.alternatives, target("gpu"))), ElementsAre("a", "b", "c"));
  EXPECT_FALSE(model.is_taken(target("npu")));
  EXPECT_FALSE(model.is_taken(target("ort-cpu")));
}

TEST(Selection, MergesParallelGemmsThatAConcatJoins) {
  EXPECT_TRUE(
      Rewritten("float[1,512] x, float[512,256] w1, float[512,192] w2, float[512,448] w",
                "a = Gemm(x, w1) b = Gemm(x, w2) y = Concat<axis=1>(a, b) y_new = Gemm(x, w)")
          .is_taken(target()));
}

TEST(Selection, FoldsWhatTheRuntimeWouldFoldToo) {
  EXPECT_TRUE(
      Rewritten("float[1,64,56,56] x, float[64,64,3,3] w, float[64,64,3,3] w2, float[64] wv",
                R"(a = Conv(x, w) b = BatchNormalization(a, wv, wv, wv, wv) y = Relu(b)
                           b_new = Conv(x, w2, wv))")
          .is_taken(target()));
}

TEST(Selection, ADrawGoesToTheOriginal) {
  EXPECT_FALSE(Rewritten("float[64,64] x, float[64,64] z", "y = Add(x, z) y_new = Add(z, x)")
                   .is_taken(target()));
  EXPECT_FALSE(
      Rewritten("float[1,64,56,56] x, float[64,64,3,3] w",
                R"(a = Conv(x, w) b = Relu(a) y = MaxPool<kernel_shape=[3,3], strides=[2,2]>(b)
                            c = MaxPool<kernel_shape=[3,3], strides=[2,2]>(a) y_new = Relu(c))")
          .is_taken(target()));
}

TEST(Selection, ADetourMustWinByMore) {
  const auto is_taken_for = [](const std::string& op) {
    return Rewritten("float[128,128] x", "y = " + op + "(x) a = Neg(x) b = Abs(a) y_new = Neg(b)")
        .is_taken(target());
  };
  EXPECT_FALSE(is_taken_for("Sigmoid"));
  EXPECT_TRUE(is_taken_for("Log"));
}

TEST(Selection, ADetoursArithmeticIsTrusted) {
  EXPECT_TRUE(Rewritten("float[256,256] x, float[256,256] w, float[256,192] w2",
                        "y = MatMul(x, w) a = Neg(x) b = MatMul(a, w2) "
                        "r = ReduceSum(b) y_new = Add(x, r)")
                  .is_taken(target()));
}

TEST(Selection, CannotAvoidAFusionThatTheRuntimeForces) {
  const Rewritten model(
      "float[1,32,40,40] x, float[32,32,1,1] w, float[32,32,1,1] w2, float[32,1,1,1] wi",
      R"(a = Conv(x, w) s = Sigmoid(a) b = Mul(a, s) y = Conv(b, w2)
         i = Conv<group=32>(a, wi) s_new = Sigmoid(i))");
  EXPECT_TRUE(model.is_taken(target()));
  EXPECT_FALSE(model.is_taken(newer_runtime()));
}

struct Trade {
  std::string name;
  bool gains = false;
  std::string inputs;
  std::string nodes;
  int opset = 17;
};

class Ranking : public testing::TestWithParam<Trade> {};

TEST_P(Ranking, IsAsMeasuredInOnnxRuntime) {
  const Trade& trade = GetParam();
  const Rewritten model(trade.inputs, trade.nodes, trade.opset);
  EXPECT_EQ(model.is_taken(target("ort-cpu", trade.opset)), trade.gains);
  EXPECT_EQ(model.is_taken(target("ort-cpu", trade.opset)), trade.gains);
}

const std::vector<Trade> kTrades = {
    {"LrnAsABandedConv", true, "float[1,192,56,56] x, float[192,192,1,1] w",
     R"(y = LRN<size=5>(x) s = Mul(x, x) c = Conv(s, w) r = Sqrt(c) q = Sqrt(r) d = Mul(r, q)
        y_new = Div(x, d))"},
    {"SquareAsMul", true, "float[128,512] x",
     "two = Constant<value=float{2}>() y = Pow(x, two) y_new = Mul(x, x)"},
    {"SumAsAdd", true, "float[1,136,28,28] x, float[136,34,1,1] w, float[136] wb",
     R"(n = Relu(x) a = Conv<group=4>(n, w, wb) s = Sum(a, n) y = Relu(s) s_new = Add(a, n))"},
    {"TwoClassSoftmaxAsSigmoid", true, "float[4420,2] x, float[2,2] w",
     "y = Softmax(x) d = MatMul(x, w) y_new = Sigmoid(d)"},
    {"ScaleAndShiftIntoALoneNormalization", true,
     "float[1,256,28,28] x, float[256] w, float[256] w2, float[256,1,1] wk",
     R"(a = BatchNormalization(x, w, w, w, w) b = Mul(a, wk) y = Add(b, wk)
        y_new = BatchNormalization(x, w2, w2, w, w))"},
    {"PoolBeforeAPointwiseConv", true, "float[1,256,56,56] x, float[128,256,1,1] w",
     R"(a = Conv(x, w) y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(a)
        p = AveragePool<kernel_shape=[2,2], strides=[2,2]>(x) y_new = Conv(p, w))"},
    {"SummedBranchesAsOneConv", true,
     "float[1,96,28,28] x, float[96,96,3,3] w, float[96,96,1,1] w1, float[96,96,3,3] w2",
     R"(a = Conv<pads=[1,1,1,1]>(x, w) b = Conv(x, w1) y = Add(a, b)
        y_new = Conv<pads=[1,1,1,1]>(x, w2))"},
    {"AKernelEnlargedToMerge", false,
     "float[1,16,55,55] x, float[64,16,1,1] w1, float[64,16,3,3] w2, float[128,16,3,3] w",
     R"(a = Conv(x, w1) b = Conv<pads=[1,1,1,1]>(x, w2) y = Concat<axis=1>(a, b)
        y_new = Conv<pads=[1,1,1,1]>(x, w))"},
    {"ConvsMergedWithASplit", false,
     "float[1,256,28,28] x, float[64,256,1,1] w1, float[64,256,1,1] w2, float[128,256,1,1] w, "
     "float[64,64,3,3] wn",
     R"(a = Conv(x, w1) b = Conv(x, w2) p = Conv(a, wn) q = Conv(b, wn)
        all = Conv(x, w) a_new, b_new = Split<axis=1>(all))"},
    {"AShuffleFoldedIntoDenseWeights", false,
     "float[1,272,14,14] x, float[272,68,1,1] w1, float[272,272,1,1] w",
     R"(a = Conv<group=4>(x, w1) s = Constant<value=int64[5]{1,4,68,14,14}>() b = Reshape(a, s)
        c = Transpose<perm=[0,2,1,3,4]>(b) t = Constant<value=int64[4]{1,272,14,14}>()
        y = Reshape(c, t) y_new = Conv(x, w))"},
    {"AGatherBeforeAProduct", true, "float[128,768] x, float[768,768] w, int64[1] i",
     "a = MatMul(x, w) y = Gather(a, i) g = Gather(x, i) y_new = MatMul(g, w)"},
    {"AWideWeightForOneRow", false,
     "float[1,768] x, float[768,16] w1, float[16,768] w2, float[768,768] w",
     "a = MatMul(x, w1) y = MatMul(a, w2) y_new = MatMul(x, w)"},
    {"AScatteredTransposeAsAPlainOne", true, "float[1,9,20,32,32] x",
     R"(t = Transpose<perm=[0,3,4,1,2]>(x) y = Flatten<axis=3>(t)
        f = Flatten<axis=3>(x) y_new = Transpose(f))"},
    {"ABroadcastAlongAShortAxis", false, "float[4096,4] x, float[4096,4] w, float[4] w2",
     "y = Mul(x, w) y_new = Mul(x, w2)"},
};

INSTANTIATE_TEST_SUITE_P(Rewrites, Ranking, testing::ValuesIn(kTrades),
                         [](const auto& trade) { return trade.param.name; });

Rewritten low_rank_merge() {
  return {"float[512,64] x, float[64,60] w1, float[60,256] w2, float[64,256] w, float[256,256] w3",
          "a = MatMul(x, w1) y = MatMul(a, w2) big = MatMul(w, w3) y_new = MatMul(x, big)"};
}

TEST(Selection, KeepsToTheByteBudget) {
  Rewritten model = low_rank_merge();
  for (std::size_t value = 0; value < model.graph.values.size(); ++value) {
    if (model.graph.values[value].name == "big")
      model.alternatives.values[value].stored_bytes = 1'000'000;
  }
  EXPECT_TRUE(model.is_taken(target(), {.byte_budget = 1'000'000}));
  EXPECT_FALSE(model.is_taken(target(), {.byte_budget = 999'999}));
  EXPECT_EQ(select(model.alternatives, target(), {.byte_budget = 0}).stored_bytes,
            4 * (64 * 60 + 60 * 256));
}

TEST(Selection, TakesOnlyAllowedOrOriginalWays) {
  const auto none = [](std::uint32_t, std::size_t) { return false; };
  EXPECT_FALSE(low_rank_merge().is_taken(target(), {.allows = none}));
}

TEST(Selection, OffersDistinctVariantsBestFirst) {
  const Rewritten model = low_rank_merge();
  const auto variants = select_several(model.alternatives, target(), 3);
  ASSERT_EQ(variants.size(), 2U);
  EXPECT_THAT(model.changed(variants[0]), ElementsAre("y"));
  EXPECT_THAT(model.changed(variants[1]), IsEmpty());
  EXPECT_NEAR(variants[0].gap, 0, 1e-9);
}

TEST(Selection, NeverClosesACycle) {
  const Rewritten model("float[64,64] x", "a = Erf(x) y = Erf(a) a_new = Neg(y)");
  EXPECT_FALSE(model.is_taken(target()));
}

TEST(Selection, TheMemoryObjectiveAvoidsALargeIntermediate) {
  const Rewritten model(
      "float[256,4] x, float[4,256] z, float[256,256] w, float[4,512] w1, float[512,512] w2",
      R"(a = MatMul(x, z) y = ReduceSum<keepdims=0>(a)
                           e = Exp(x) f = Softplus(e) g = Softplus(f) h = Softplus(g) i = Softplus(h)
                           j = Softplus(i) k = Softplus(j) y_new = ReduceSum<keepdims=0>(k))");
  EXPECT_FALSE(model.is_taken(target()));
  EXPECT_TRUE(model.is_taken(target(), {.objective = Objective::memory}));
}

TEST(Selection, ThePricedProblemHasTheSameOptimum) {
  const Rewritten model = three_products();
  const auto read = extract::parse_egraph(priced_json(model.alternatives, target("gpu")), "priced");
  EXPECT_NEAR(extract::extract(read.problem).cost, select(model.alternatives, target("gpu")).cost,
              1e-6);
}

}  // namespace
}  // namespace onnxsat::cost
