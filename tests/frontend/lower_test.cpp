#include "frontend/lower.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "frontend/model_file.h"
#include "frontend/normalize.h"
#include "io/error.h"
#include "tensor/operator.h"

namespace onnxsat::frontend {
namespace {

using tensor::ElementType;
using tensor::Model;
using tensor::Term;
using tensor::Terms;

Model respelled(std::string_view graph, int opset = 17, const Dialect& dialect = {}) {
  const Model model =
      parse_model(fmt::format("<ir_version: 8, opset_import: [\"\": {}]> g {}", opset, graph));
  return lower(normalize(model), model, dialect);
}

// Each operator with its integer constants.
std::string model_outline(const Model& model) {
  std::string text;
  for (const auto& node : model.graph.nodes) {
    text += (text.empty() ? "" : " ") + node.op.type;
    for (const auto input : node.inputs) {
      if (input == tensor::kAbsent) continue;
      const auto& data = model.graph[input].data;
      if (!data || data->element() != ElementType::int64) continue;
      Terms numbers;
      for (std::int64_t i = 0; i < data->count(); ++i)
        numbers.push_back(tensor::to_term(data->at(i)));
      text += to_string(numbers);
    }
  }
  return text;
}

TEST(Lower, WritesAComputedShapeAsAConstantWhereThatIsExact) {
  EXPECT_EQ(
      model_outline(respelled(R"((float[B,S,12] x) => (float[?,?,?,?] y) <int64[2] rest = {-1, 4}> {
      lead = Shape<end = 2>(x)
      target = Concat<axis = 0>(lead, rest)
      y = Reshape(x, target) })")),
      "Reshape[0, 0, 3, 4]");
}

TEST(Lower, ComputesEachListOfSizesOnce) {
  EXPECT_EQ(
      model_outline(respelled(R"((float[B,S] like, float[R,4] x) => (float[?,?,?] y, float[?,?,?] z)
    <int64[1] four = {4}> {
      s = Shape(like)
      a = Concat<axis = 0>(s, four)
      y = Reshape(x, a)
      u = Shape(like)
      t = Concat<axis = 0>(u, four)
      n = Neg(x)
      z = Reshape(n, t) })")),
      "Shape Concat[4] Reshape Neg Reshape");
}

TEST(Lower, RecoversTheConstantBoundsOfSlicesAndJoinsThem) {
  EXPECT_EQ(model_outline(respelled(R"((float[N,M] x) => (float[?,?] y)
    <int64[2] starts = {1, -3}, int64[2] ends = {-1, 9223372036854775807}> {
      y = Slice(x, starts, ends) })")),
            "Slice[1, -3][-1, 9223372036854775807][0, 1][1, 1]");
}

TEST(Lower, JoinsSlicesIntoASplitOnlyIfTheyCoverTheAxis) {
  const auto halves = [](int size) {
    return model_outline(respelled(fmt::format(R"((float[{}] x) => (float[2] a, float[3] b) {{
      b = Slice<starts = [2], ends = [5]>(x)
      a = Slice<starts = [0], ends = [2]>(x) }})",
                                               size),
                                   9));
  };
  EXPECT_EQ(halves(5), "Split");
  EXPECT_EQ(halves(6), "Slice Slice");
}

TEST(Lower, WritesOneEntryWithoutItsAxisAsAGather) {
  EXPECT_EQ(model_outline(respelled(R"((float[N,5,3] x) => (float[N,3] y) {
      s = Slice<starts = [2], ends = [3], axes = [1]>(x)
      y = Squeeze<axes = [1]>(s) })",
                                    9)),
            "Gather[2]");
}

TEST(Lower, LeavesOutABiasOfZerosUnlessACallerCanOverrideIt) {
  const auto operands = [](const char* more_inputs, int opset) {
    const auto text = fmt::format(
        "(float[1,1] x{}) => (float[1,1] y) <float[1] b = {{0}}> {{ y = Gemm(x, x, b) }}",
        more_inputs);
    return respelled(text, opset).graph.nodes.at(0).inputs.size();
  };
  EXPECT_EQ(operands("", 13), 2);
  EXPECT_EQ(operands("", 9), 3);
  EXPECT_EQ(operands(", float[1] b", 13), 3);
}

TEST(Lower, StoresAWeightOfBothBranchesOnce) {
  Model model = parse_model(R"(<ir_version: 8, opset_import: ["": 17]>
    g (float x, bool c) => (float[?] y) <float[1] w = {1}> {
      y = If(c) <then_branch = a () => (float[?] t) { t = Add(x, w) },
                 else_branch = b () => (float[?] e) { e = Mul(x, w) }> })");
  for (tensor::Value& value : model.graph.values) {
    if (value.data)
      value.data =
          tensor::Tensor::from_bytes(ElementType::float32, {5000}, std::string(20'000, 'a'));
  }
  EXPECT_LT(serialize(lower(normalize(model), model)).size(), 21'000);
}

TEST(Lower, ConvertsToAnotherOpsetOrNamesTheOperatorInTheWay) {
  const char* squeeze = "(float[1,3] x) => (float[3] y) { y = Squeeze<axes = [0]>(x) }";
  EXPECT_EQ(model_outline(respelled(squeeze, 9, {18})), "Squeeze[0]");
  EXPECT_EQ(respelled(squeeze, 9, {18}).opsets.at(""), 18);
  EXPECT_THAT([] { respelled("(float[3,3] x) => (float[3,3] y) { y = Trilu(x) }", 17, {13}); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("Trilu")));
}

TEST(Lower, DeclaresTheInputsAsTheyWere) {
  const Model model =
      respelled("(float[N,K] a, float[J,N] b) => (float[?,?] y) { y = MatMul(a, b) }");
  EXPECT_EQ(to_string(model.graph[model.graph.inputs[1]].type), "float[J, N]");
}

TEST(Lower, RefusesUnequalBranchesBeforeOpset11) {
  const auto branches = [](const char* step) {
    return respelled(fmt::format(R"((float[2] x, bool c) => (float[?] y) {{
      y = If(c) <then_branch = a () => (float[?] t) {{ t = {} }},
                 else_branch = b () => (float[?] e) {{ e = Neg(x) }}> }})",
                                 step),
                     11, {10});
  };
  EXPECT_EQ(model_outline(branches("Abs(x)")), "If");
  EXPECT_THAT([&] { branches("Concat<axis = 0>(x, x)"); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("the same shapes")));
}

TEST(Lower, RefusesToMoveAnAverageThatOpset19CountsOtherwise) {
  const auto moved = [](int ceil_mode) {
    return respelled(fmt::format(R"((float[N,1,T] x) => (float[?,?,?] y) {{
      y = AveragePool<kernel_shape = [3], strides = [2], count_include_pad = 1, ceil_mode = {}>(x)
      }})",
                                 ceil_mode),
                     17, {19});
  };
  EXPECT_EQ(model_outline(moved(0)), "AveragePool");
  EXPECT_THROW(moved(1), Error);
}

TEST(CanExpress, KnowsOpsetsElementTypesAndReadableSizes) {
  const Term n = tensor::dimension("N");
  const std::vector<tensor::TensorType> floats = {{ElementType::float32, Terms{1}}};
  const std::vector<tensor::TensorType> integers = {{ElementType::int64, Terms{1}}};
  const auto gelu = tensor::make_op("Gelu", {}, 1);
  EXPECT_TRUE(can_express(gelu, floats, {}, {20}));
  EXPECT_FALSE(can_express(gelu, floats, {}, {17}));
  EXPECT_TRUE(can_express(gelu, floats, {}, {17, true}));
  const auto largest = tensor::make_op("Max", {}, 1);
  EXPECT_TRUE(can_express(largest, integers, {}, {12}));
  EXPECT_FALSE(can_express(largest, integers, {}, {11}));
  const auto expand = tensor::make_op("Expand", {{"shape", Terms{2 * n}}}, 1);
  EXPECT_TRUE(can_express(expand, floats, Terms{n}, {13}));
  EXPECT_FALSE(can_express(expand, floats, {}, {13}));
}

}  // namespace
}  // namespace onnxsat::frontend
