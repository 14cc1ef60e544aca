#include "frontend/normalize.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "frontend/model_file.h"
#include "io/error.h"
#include "tensor/likely_size.h"

namespace onnxsat::frontend {
namespace {

using tensor::Graph;
using tensor::Model;
using ::testing::HasSubstr;
using ::testing::Not;

Model model_of(std::string_view graph, int opset = 17, int ir_version = 8) {
  return parse_model(fmt::format("<ir_version: {}, opset_import: [\"\": {}, \"acme\": 1]> g {}",
                                 ir_version, opset, graph));
}

Graph normal(std::string_view graph, int opset = 17, const NormalizeOptions& options = {}) {
  return normalize(model_of(graph, opset), options);
}

std::string result_type(const Graph& graph) {
  return to_string(graph[graph.outputs[0].value].type);
}

// The operators in order, each opaque one in brackets.
std::string outline(const Graph& graph) {
  std::string text;
  for (const auto& node : graph.nodes) {
    text += text.empty() ? "" : " ";
    text += node.op.definition != nullptr ? node.op.type : "[" + node.op.type + "]";
  }
  return text;
}

const Graph& body_of(const Graph& graph, std::string_view name) {
  return *std::get<tensor::Body>(*graph.nodes.back().op.find(name));
}

TEST(Normalize, AbsorbsShapeArithmeticIntoAReshape) {
  const Graph graph = normal(R"((float[B,S,12] x) => (float[?,?,?,?] y)
    <int64[2] front = {0, 1}, int64[2] rest = {-1, 4}> {
      s = Shape(x)
      lead = Gather(s, front)
      target = Concat<axis = 0>(lead, rest)
      y = Reshape(x, target) })");
  EXPECT_EQ(to_string(graph), "y = Reshape<shape=[B, S, 3, 4]>(x)\n");
  EXPECT_EQ(graph.absorbed_nodes, 3);
}

TEST(Normalize, DoesNotCountShapeNodesThatWereConstant) {
  const Graph graph = normal(R"((float[2,3] x, float[6] z) => (float[?,?] y) {
      s = Shape(x)
      y = Reshape(z, s) })");
  EXPECT_EQ(outline(graph), "Reshape");
  EXPECT_EQ(graph.absorbed_nodes, 0);
}

TEST(Normalize, KeepsSizesThatAreReadAsData) {
  const Graph graph = normal(R"((float[B,T] x) => (float y) <int64 one = {1}> {
      s = Shape(x)
      t = Gather(s, one)
      y = Cast<to = 1>(t) })");
  EXPECT_EQ(outline(graph), "Sizes Cast");
}

TEST(Normalize, DividesOutASumOfSizesForMinusOne) {
  const Graph graph = normal(R"((float[B,P,8] a, float[B,S,8] b) => (float[?,?,?,?] y)
    <int64[2] rows = {-1, 8}, int64[2] rest = {-1, 2}> {
      c = Concat<axis = 1>(a, b)
      flat = Reshape(c, rows)
      lead = Shape<end = 2>(c)
      target = Concat<axis = 0>(lead, rest)
      y = Reshape(flat, target) })",
                             17, {.least_size = 1});
  EXPECT_EQ(result_type(graph), "float[B, P + S, 4, 2]");
}

TEST(Normalize, ReadsAComputedZeroAsACopy) {
  const char* text = R"((float[B,T] x) => (float[?,?] y) <int64[2] order = {1, 0}> {
      s = Shape(x)
      target = Gather(s, order)
      y = Reshape(x, target) })";
  EXPECT_EQ(result_type(normal(text)), "float[if(T == 0, B, T), if(B == 0, T, B)]");
  EXPECT_EQ(result_type(normal(text, 17, {.least_size = 1})), "float[T, B]");
  EXPECT_NE(result_type(normal(text, 17, {.exact_empty = true})), "float[T, B]");
  EXPECT_EQ(result_type(normal(text, 17, {.least_size = 1, .exact_empty = true})), "float[T, B]");
}

std::string input_types(const Graph& graph) {
  std::string text;
  for (const auto input : graph.inputs) text += to_string(graph[input].type);
  return text;
}

std::string likely_result(const Graph& graph) {
  tensor::Shape shape = graph[graph.outputs[0].value].type.shape.value();
  std::ranges::transform(shape, shape.begin(), tensor::likely);
  return to_string(shape);
}

TEST(Normalize, TakesEqualNamesForEqualSizesOnlyInAProof) {
  const char* text = "(float[N] a, float[N] b) => (float[N] y) { y = Neg(b) }";
  EXPECT_EQ(result_type(normal(text)), "float[?b.0]");
  EXPECT_EQ(likely_result(normal(text)), "[N]");
  EXPECT_EQ(result_type(normal(text, 17, {.exact_empty = true})), "float[N]");
}

TEST(Normalize, UnifiesTheSizesThatALiveNodeNeedsEqual) {
  const auto inputs = [](const char* result) {
    return input_types(normal(fmt::format(R"((float[N,K] a, float[J,M] b) => (float[?,?] y) {{
      p = MatMul(a, b)
      y = Neg({}) }})",
                                          result)));
  };
  EXPECT_EQ(inputs("p"), "float[N, K]float[K, M]");
  EXPECT_EQ(inputs("a"), "float[N, K]float[J, M]");
}

TEST(Normalize, LearnsLowerBoundsFromAnInferredSizeAndFromAWindow) {
  const Graph graph = normal(R"((float[N,1,T] x) => (float[?,?] y)
    <float[1,1,3] w = {1, 2, 3}, int64[2] rows = {0, -1}> {
      a = Conv<strides = [2]>(x, w)
      b = Conv(a, w)
      y = Reshape(b, rows) })");
  const tensor::Shape shape = graph[graph.inputs[0]].type.shape.value();
  EXPECT_EQ(shape[0].bounds().least, 1);
  EXPECT_EQ(shape[2].bounds().least, 7);
}

TEST(Normalize, PutsAssumptionsIntoTheSizesOrElseKeepsThem) {
  const Model model = model_of("(float[N,D] a, float[N] b) => (float[N] y) { y = Neg(b) }");
  const auto axes = separate_axes(model.graph);
  const tensor::Shape a = axes[0].shape.value();
  const Graph graph = normalize(
      model, {.assumed = {equal(a[0], axes[1].shape.value()[0]), equal(modulo(a[1], 2), 0)}});
  EXPECT_EQ(input_types(graph), "float[N, D]float[N]");
  EXPECT_EQ(to_string(graph.assumed), "[D % 2 == 0]");
}

TEST(Normalize, TakesAnInferredSizeForAFactOnlyIfNoRuntimeHasAChoice) {
  const auto resized = [](const char* size, double scale) {
    return normal(fmt::format(R"((float[2,3,{}] x) => (float[?,?,?] y)
      <float[3] s = {{1, 1, {}}}> {{ y = Resize<mode = "linear">(x, "", s) }})",
                              size, scale));
  };
  EXPECT_EQ(result_type(resized("10", 0.75)), "float[2, 3, 7]");
  EXPECT_EQ(result_type(resized("T", 0.5)), "float[2, 3, T // 2]");
  EXPECT_THAT(result_type(resized("10", 0.7)), HasSubstr("float[2, 3, ?"));
  EXPECT_EQ(likely_result(resized("10", 0.7)), "[2, 3, 7]");
  EXPECT_EQ(result_type(normal("(float[N,3] x) => (float[?,?] y) { y = Tan(x) }")), "float[N, 3]");
  const Graph unlisted = normal("(float[1,8,1] x) => (float[?,?,?] y) { y = DFT(x) }");
  EXPECT_THAT(result_type(unlisted), HasSubstr("float[?"));
  EXPECT_EQ(likely_result(unlisted), "[1, 8, 2]");
}

TEST(Normalize, BroadcastsTheLabelsOfAnEinsum) {
  EXPECT_EQ(result_type(normal(R"((float[1,N,2,3] a, float[5,1,3,4] b) => (float[?,?,?,?] y) {
      y = Einsum<equation = "...ij, ...jk -> k...i">(a, b) })")),
            "float[4, 5, N, 2]");
}

TEST(Normalize, ModelsAConcatOnlyIfNoEmptyPieceCanDiffer) {
  const auto joined = [](const char* first) {
    return normal(fmt::format(
        "(float[{}] a, float[2,3] b) => (float[?,?] y) {{ y = Concat<axis = 1>(a, b) }}", first));
  };
  EXPECT_EQ(outline(joined("2,P")), "Concat");
  EXPECT_EQ(outline(joined("B,1")), "Concat");
  EXPECT_EQ(outline(joined("B,P")), "[Concat]");
  EXPECT_EQ(result_type(joined("B,P")), "float[2, P + 3]");
}

TEST(Normalize, FollowsInt32ArithmeticOnSizesWhileItCannotWrap) {
  const auto tracked = [](const char* step) {
    return outline(normal(fmt::format(R"((float[N,M,8] x) => (int32 y)
      <int64 zero = {{0}}, int64 one = {{1}}, int32 eight = {{8}}, int32 big = {{1000}}> {{
        wide = Shape(x)
        s = Cast<to = 6>(wide)
        n = Gather(s, zero)
        m = Gather(s, one)
        y = {} }})",
                                      step))) == "Sizes";
  };
  EXPECT_TRUE(tracked("Mul(n, m)"));
  EXPECT_TRUE(tracked("Mul(n, eight)"));
  EXPECT_TRUE(tracked("Add(n, big)"));
  EXPECT_FALSE(tracked("Mul(n, n)"));
  EXPECT_FALSE(tracked("Mul(n, big)"));
}

TEST(Normalize, GivesAScansBodyTheSizesOfItsOperands) {
  const Graph graph = normal(R"((float[N] start, float[3,4] steps) => (float[?] y) {
      y = Scan<num_scan_inputs = 1, scan_input_axes = [-1],
               body = b (float[2] state, float[?] step) => (float[?] next) { next = Neg(state) }
          >(start, steps) })");
  EXPECT_EQ(input_types(body_of(graph, "body")), "float[N]float[3]");
}

TEST(Normalize, GivesAnOpaqueNodeTheSizesThatItsOperandHolds) {
  const Graph graph = normal(R"((float[1,1,2,2] x, float[1,1,H,W] like) => (float[?,?,?,?] y) {
      s = Shape(like)
      y = Resize<mode = "linear", coordinate_transformation_mode = "tf_half_pixel_for_nn">(
          x, "", "", s) })");
  EXPECT_EQ(outline(graph), "Sizes [Resize]");
  EXPECT_EQ(result_type(graph), "float[1, 1, H, W]");
}

TEST(Normalize, LeavesOpaqueWhatNeedsASizeThatOnlyAnotherValueHas) {
  const Graph graph = normal(R"((float[N] x) => (float[?,?] y) <float one = {1}> {
      found = NonZero(x)
      s = Shape(found)
      y = Expand(one, s) })");
  EXPECT_EQ(outline(graph), "[NonZero] [Shape] [Expand]");
  EXPECT_EQ(graph[graph.outputs[0].value].type.shape, graph[graph.nodes[0].outputs[0]].type.shape);
}

TEST(Normalize, LeavesOpaqueWhatTheTableCannotSayExactly) {
  EXPECT_EQ(outline(normal("(float[N,1] x) => (float[?] y) { y = Squeeze(x) }")), "[Squeeze]");
  EXPECT_EQ(outline(normal("(float[2] x) => (float[2] y) { y = acme.Relu(x) }")), "[Relu]");
  EXPECT_EQ(outline(normal("(float[2] x) => (float[2] y) { y = Relu(x) }", 6)), "[Relu]");
  EXPECT_EQ(outline(normal("(float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }")), "[Add]");
  EXPECT_EQ(outline(normal(R"((float[1,1,4] x) => (int64[1,1,3] at) {
      y, at = MaxPool<kernel_shape = [2]>(x) })")),
            "[MaxPool]");
}

TEST(Normalize, SpellsOutSoftmaxBeforeOpset13) {
  const char* text = "(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis = 1>(x) }";
  EXPECT_EQ(outline(normal(text, 11)), "Reshape Softmax Reshape");
  EXPECT_EQ(outline(normal(text, 13)), "Softmax");
}

TEST(Normalize, InlinesTheBranchThatSizesDecide) {
  const Graph graph = normal(R"((float[N,3] x) => (float[N,3] y) <int64[1] three = {3}> {
      width = Shape<start = 1>(x)
      c = Equal(width, three)
      y = If(c) <then_branch = a () => (float[N,3] t) { t = Sin(x) },
                 else_branch = b () => (float[N,3] e) { e = Cos(x) }> })");
  EXPECT_EQ(outline(graph), "Sin");
}

TEST(Normalize, KeepsACaptureThatABodyNeedsOnlyForItsSize) {
  const Graph graph = normal(R"((float[N] x, float[M] z, bool c) => (float[?] y)
    <float one = {1}> {
      y = If(c) <then_branch = a () => (float[?] t) { s = Shape(x) t = Expand(one, s) },
                 else_branch = b () => (float[?] e) { r = Shape(x) d = Sin(z) e = Expand(one, r) }> })");
  EXPECT_EQ(outline(body_of(graph, "then_branch")), "Expand");
  EXPECT_EQ(graph.nodes.back().op.captures, 1);
  EXPECT_EQ(result_type(graph), "float[N]");
}

TEST(Normalize, BelievesNoNameOnALoopsFormalInputs) {
  const auto loop = [](const char* step) {
    return normal(fmt::format(R"((float[N,2] x, int64 n) => (float[?,?] y) {{
      y = Loop(n, "", x) <body = b (int64 i, bool c, float[N,2] v) => (bool d, float[N,2] w) {{
        d = Identity(c)
        w = {} }}> }})",
                              step));
  };
  EXPECT_EQ(result_type(loop("Add(v, x)")), "float[N, 2]");
  const Graph growing = loop("Concat<axis = 0>(v, x)");
  EXPECT_THAT(result_type(growing), ::testing::MatchesRegex(R"(float\[\?.*, 2\])"));
  const Graph& body = body_of(growing, "body");
  EXPECT_THAT(to_string(body[body.inputs[2]].type), Not(HasSubstr("N")));
}

TEST(Normalize, NeverEvaluatesWhatIsRandomQuantizedOrEndless) {
  int runs = 0;
  const Evaluator count_runs = [&](const Model&) {
    ++runs;
    return std::nullopt;
  };
  normal(
      R"(() => (float[2] a, float[2] b, float c) <int8[2] q = {1, 2}, float s = {1}, bool go = {1}> {
      a = RandomNormal<shape = [2]>()
      b = DequantizeLinear(q, s)
      c = Loop("", go, s) <body = b (int64 i, bool k, float v) => (bool d, float w) {
        d = Identity(k)
        w = Sin(v) }> })",
      17, {.evaluate = count_runs});
  EXPECT_EQ(runs, 0);
  const Graph left =
      normal("() => (float y) <float s = {1}> { y = Tan(s) }", 17, {.evaluate = count_runs});
  EXPECT_EQ(runs, 1);
  EXPECT_EQ(outline(left), "[Tan]");
}

TEST(Normalize, TakesAChainOfAHundredThousandConstants) {
  Model model = model_of("(float[1] x) => (float[1] y) { y = Clip(x) }");
  Graph& graph = model.graph;
  const tensor::Node clip = graph.nodes.back();
  graph.nodes.clear();
  auto bound = graph.add_constant(tensor::Tensor::scalar(tensor::ElementType::float32, 2.0));
  for (int i = 0; i < 100'000; ++i) {
    graph.nodes.push_back({{.type = "Neg"}, {bound}, {graph.add_value({})}});
    bound = graph.nodes.back().outputs[0];
  }
  graph.nodes.push_back(clip);
  graph.nodes.back().inputs.push_back(bound);
  EXPECT_EQ(normalize(model).nodes.at(0).op.number("min"), 2);
}

TEST(Initializers, StayInputsUnlessAnOldExporterListedThemAll) {
  const auto settled = [](int listed, const char* unlisted, int ir_version, Initializers choice) {
    std::string inputs;
    std::string defaults;
    std::string layers;
    for (int i = 0; i < listed; ++i) {
      layers += fmt::format("k{} = PRelu(k{}, w{})\n", i + 1, i, i);
      inputs += fmt::format(", float w{}", i);
      defaults += fmt::format("{}float w{} = {{1}}", i == 0 ? "" : ", ", i);
    }
    Model model = model_of(fmt::format("(float x{}) => (float y) <{}{}> {{ "
                                       "k0 = Constant<value = float {{2}}>() {} y = Add(x, k{}) }}",
                                       inputs, defaults, unlisted, layers, listed),
                           8, ir_version);
    const int count = settle_initializers(model, choice);
    EXPECT_EQ(std::ssize(model.graph.inputs), 1 + listed - count);
    return count;
  };
  EXPECT_EQ(settled(7, "", 8, Initializers::automatic), 0);
  EXPECT_EQ(settled(8, "", 8, Initializers::automatic), 8);
  EXPECT_EQ(settled(8, ", float other = {1}", 8, Initializers::automatic), 0);
  EXPECT_EQ(settled(1, "", 3, Initializers::automatic), 1);
  EXPECT_EQ(settled(1, "", 8, Initializers::constant), 1);
  EXPECT_EQ(settled(8, "", 8, Initializers::overridable), 0);
}

TEST(Initializers, BecomeConstantsOnlyIfEveryReaderTakesThemAsWeights) {
  Model model = model_of(R"((float[1,2] x, float[2,2] w, float[2,2] u, float[2] bias, float[1,2] h,
        float[2] sum, float[2,2] blank, float[2,2] kept) => (float[1,2] y, float[2,2] next)
      <float[2,2] w = {1, 2, 3, 4}, float[2,2] u = {4, 3, 2, 1}, float[2] bias = {1, 2},
       float[1,2] h = {5, 6}, float[2] sum = {7, 8}, float[2,2] blank = {0, 0, 0, 0},
       float[2,2] kept = {1, 2, 3, 5}> {
    t = Transpose(w)
    a = MatMul(x, t)
    b = Add(a, bias)
    c = MatMul(h, u)
    d = Add(b, c)
    e = Add(d, sum)
    f = MatMul(e, blank)
    y = MatMul(f, kept)
    next = Neg(kept) })");
  EXPECT_EQ(settle_initializers(model, Initializers::weights), 3);
  std::vector<std::string> inputs;
  for (const auto input : model.graph.inputs) inputs.push_back(model.graph[input].name);
  EXPECT_THAT(inputs, ::testing::ElementsAre("x", "h", "sum", "blank", "kept"));
}

TEST(InputShape, ReachesOtherInputsAndTheOutputs) {
  Model model =
      model_of("(float[N,3] x, float[N,3] z) => (float[rows,3] y) { y = Concat<axis = 0>(x, z) }");
  EXPECT_THROW(fix_input_shape(model, "w", std::vector<std::int64_t>{2, 3}), Error);
  EXPECT_THROW(fix_input_shape(model, "x", std::vector<std::int64_t>{2, 4}), Error);
  fix_input_shape(model, "x", std::vector<std::int64_t>{2, 3});
  EXPECT_EQ(to_string(model.graph[model.graph.inputs[1]].type), "float[2, 3]");
  EXPECT_EQ(to_string(model.graph.outputs[0].declared), "float[4, 3]");
}

}  // namespace
}  // namespace onnxsat::frontend
