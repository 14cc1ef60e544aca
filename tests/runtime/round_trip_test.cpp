// Models in ONNX's spelling give the same results after normalize, fold and lower, at every size.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "cost/target/target.h"
#include "frontend/lower.h"
#include "frontend/model_file.h"
#include "frontend/normalize.h"
#include "io/error.h"
#include "runtime/fold.h"
#include "runtime/session.h"
#include "tensor/operator.h"

namespace onnxsat::runtime {
namespace {

using namespace tensor;

constexpr SessionOptions kAsWritten{.optimization = Optimization::none};

// Each input counts up, and its dynamic dimensions are n and m in turn by name.
NamedTensors inputs_of(const Graph& graph, std::int64_t n, std::int64_t m) {
  NamedTensors inputs;
  for (const ValueId id : graph.inputs) {
    Tensor::Sizes sizes;
    for (const Term size : graph[id].type.shape.value()) {
      sizes.push_back(size.as_integer() ? *size.as_integer() : (size.name() == "N" ? n : m));
    }
    std::vector<Scalar> values(std::reduce(sizes.begin(), sizes.end(), 1, std::multiplies()));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 37) / 4;
    inputs[graph[id].name] = Tensor::from_scalars(graph[id].type.element, sizes, values);
  }
  return inputs;
}

void expect_inferred_sizes(const Graph& normal, std::span<const Tensor> results, std::int64_t n,
                           std::int64_t m) {
  const Valuation sizes{[&](Term symbol) -> std::optional<Scalar> {
    if (symbol.name().starts_with("?")) return std::nullopt;
    return symbol.name() == "N" ? n : m;
  }};
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Shape shape = normal[normal.outputs[i].value].type.shape.value_or(Shape{});
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const Scalar actual = results[i].sizes().at(axis);
      EXPECT_EQ(evaluate(shape[axis], sizes).value_or(actual), actual) << to_string(shape);
    }
  }
}

// Returns the model that was written.
Model expect_same_results(const std::string& graph, int opset, int target = 0,
                          std::int64_t least = 0) {
  SCOPED_TRACE(graph);
  const Model model = frontend::parse_model(
      fmt::format("<ir_version: 8, opset_import: [\"\": {}]> g {}", opset, graph));
  static const auto runtime = cost::load_profile("ort-cpu");
  const auto missing = cost::missing_kernels_of(*runtime);
  Graph normal =
      frontend::normalize(model, {.evaluate = evaluate_constants, .missing_kernels = missing});
  fold_constants(normal, plan_folding(normal, 0), model);
  const Model written = frontend::lower(normal, model, {target, false, missing});
  Session before(model, kAsWritten);
  Session after(written, kAsWritten);
  int compared = 0;
  for (std::int64_t n = least; n < 7; ++n) {
    for (const std::int64_t m : {least, std::int64_t{1}, std::int64_t{4}}) {
      SCOPED_TRACE(fmt::format("N={} M={}\n{}", n, m, to_string(written.graph)));
      const NamedTensors inputs = inputs_of(model.graph, n, m);
      std::vector<Tensor> expected;
      try {
        expected = before.run(inputs);
      } catch (const Error&) {
        continue;
      }
      EXPECT_TRUE(after.run(inputs) == expected);
      expect_inferred_sizes(normal, expected, n, m);
      ++compared;
    }
  }
  EXPECT_GT(compared, 0);
  return written;
}

TEST(RoundTrip, EverySliceOfADynamicAxisStaysOneNode) {
  const std::array<std::int64_t, 8> bounds = {0, 1, 3, -1, -2, -4, INT64_MAX, INT64_MIN};
  for (const int step : {1, 2, -1, -3}) {
    std::string outputs;
    std::string nodes;
    int count = 0;
    for (const std::int64_t start : bounds) {
      for (const std::int64_t end : bounds) {
        if (step < 0 && end == INT64_MAX) continue;
        outputs += fmt::format("{}float[?] y{}", count == 0 ? "" : ", ", count);
        nodes += fmt::format(
            "s{0} = Constant<value_ints = [{1}]>() e{0} = Constant<value_ints = [{2}]>() "
            "x{0} = Neg(x) y{0} = Slice(x{0}, s{0}, e{0}, axis, step)\n",
            count++, start, end);
      }
    }
    const Model written = expect_same_results(
        fmt::format("(float[N] x) => ({}) <int64[1] axis = {{0}}, int64[1] step = {{{}}}> {{ {} }}",
                    outputs, step, nodes),
        13);
    EXPECT_EQ(std::ssize(written.graph.nodes), 2 * count);
  }
}

TEST(RoundTrip, SlicesWithComputedBounds) {
  for (const char* operands :
       {"zero, m", "m, end", "back, end", "d, m", "m, d, zero, minus", "back, d, zero, two"}) {
    expect_same_results(
        fmt::format(R"((float[N] x, float[M] z) => (float[?] y) <int64[1] zero = {{0}},
        int64[1] two = {{2}}, int64[1] minus = {{-1}}, int64[1] end = {{9223372036854775807}}> {{
      m = Shape(z)
      back = Neg(m)
      d = Sub(m, two)
      y = Slice(x, {}) }})",
                    operands),
        11);
  }
}

TEST(RoundTrip, ReshapesOfEmptyTensors) {
  for (const int opset : {11, 17}) {
    for (const char* target :
         {"{0, 0, 2, 3}", "{-1, 1, 1, 6}", "{0, -1, 3, 1}", "{1, -1, 1, 1}", "{2, 0, -1, 1}"}) {
      const Model written = expect_same_results(
          fmt::format(
              "(float[N,M,6] x) => (float[?,?,?,?] y) <int64[4] s = {}> {{ y = Reshape(x, s) }}",
              target),
          opset);
      EXPECT_EQ(written.graph.nodes.size(), 1);
    }
  }
  expect_same_results("(float[N,M,6] x) => (float[?,?] y) { y = Flatten<axis = 2>(x) }", 9);
}

TEST(RoundTrip, SplitsOfADynamicAxisStayOneNode) {
  const char* text = "(float[N,2] x) => (float[?,2] a, float[?,2] b) {{ a, b = Split{}(x) }}";
  EXPECT_EQ(expect_same_results(fmt::format(fmt::runtime(text), ""), 11).graph.nodes.size(), 1);
  EXPECT_EQ(expect_same_results(fmt::format(fmt::runtime(text), "<num_outputs = 2>"), 18)
                .graph.nodes.size(),
            1);
  expect_same_results(fmt::format(fmt::runtime(text), "<num_outputs = 2>"), 18, 11);
  expect_same_results(fmt::format(fmt::runtime(text), ""), 11, 18);
}

TEST(RoundTrip, AutomaticPadding) {
  for (const char* size : {"N", "5", "6"}) {
    for (const char* mode : {"SAME_UPPER", "SAME_LOWER", "VALID"}) {
      for (const int stride : {1, 2, 4}) {
        expect_same_results(fmt::format(R"((float[1,1,{0}] x) => (float[1,1,?] y, float[1,1,?] z)
            <float[1,1,2] w = {{1, 8}}> {{
          y = Conv<auto_pad = "{1}", strides = [{2}]>(x, w)
          z = AveragePool<auto_pad = "{1}", strides = [{2}], kernel_shape = [4]>(x) }})",
                                        size, mode, stride),
                            13, 0, 4);
      }
    }
  }
}

TEST(RoundTrip, NearestResizeInEveryMode) {
  for (const char* origin : {"half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"}) {
    for (const char* rounding : {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"}) {
      expect_same_results(
          fmt::format(R"((float[1,1,N,M] x) => (float[1,1,?,?] y) <float[4] s = {{1, 1, 2, 3}}> {{
        y = Resize<coordinate_transformation_mode = "{}", nearest_mode = "{}">(x, "", s) }})",
                      origin, rounding),
          13, 0, 1);
    }
  }
}

TEST(RoundTrip, SoftmaxAcrossOpset13) {
  const char* text = "(float[N,3,M] x) => (float[N,3,M] y) { y = Softmax<axis = 1>(x) }";
  expect_same_results(text, 11, 17);
  expect_same_results(text, 11, 11);
  expect_same_results(text, 17, 11, 1);
}

TEST(RoundTrip, ComputedEntriesOfAReshapeThatAreZeroOrMinusOne) {
  for (const char* entries :
       {"m, n, six", "m, minus, one", "n, less, six", "less, minus, m", "six, n, m"}) {
    for (const auto& [opset, target, attribute] :
         {std::tuple(11, 0, ""), {17, 0, ""}, {17, 11, ""}, {17, 11, "<allowzero = 1>"}}) {
      // Older opsets cannot say that of an entry which may be -1 too.
      if (*attribute != 0 && std::string_view(entries).contains("less, six")) continue;
      expect_same_results(fmt::format(R"((float[N,M,6] x) => (float[?,?,?] y, int64[3] size)
          <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] six = {{6}}, int64[1] minus = {{-1}}> {{
        s = Shape(x)
        n = Gather(s, zero)
        m = Gather(s, one)
        less = Sub(m, one)
        t = Concat<axis = 0>({})
        y = Reshape{}(x, t)
        size = Shape(y) }})",
                                      entries, attribute),
                          opset, target);
    }
  }
}

TEST(RoundTrip, PoolsOverInputsSmallerThanTheirWindow) {
  for (const char* window :
       {"kernel_shape = [2], strides = [2]", "kernel_shape = [5], strides = [3]",
        "kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 0"}) {
    expect_same_results(fmt::format(R"((float[M,1,N] x) => (float[?,?,?] y, int64[3] size) {{
      y = MaxPool<{}>(x)
      size = Shape(y) }})",
                                    window),
                        17, 9);
  }
}

TEST(RoundTrip, AttributesThatBecomeOperandsGetTheTypeOfTheData) {
  expect_same_results(R"((float16[N,2] x) => (float16[?] y) {
    s = Squeeze(x)
    y = Clip<min = 0.5, max = 2.0>(s) })",
                      10, 13, 2);
  expect_same_results(R"((double[N,2] x) => (double[?,?] y) {
    s = Squeeze(x)
    y = Pad<pads = [0, 1, 1, 0], value = 0.5>(s) })",
                      10, 13, 2);
}

TEST(RoundTrip, BodiesThatReadOuterSizesAndConstants) {
  expect_same_results(R"((float[N] x, float[M] z) => (float[?] y, float[?,?] all)
      <int64 two = {2}, float[1] w = {3}> {
    n = Size(x)
    s = Shape(z)
    c = Less(n, two)
    y = If(c) <then_branch = a () => (float[?] t) { t = Expand(w, s) },
               else_branch = b () => (float[?] e) { e = Mul(x, w) }>
    last, all = Loop(n, "", z) <body = l (int64 i, bool k, float[N] v) => (bool d, float[N] u, float[?] f) {
      d = Identity(k)
      u = Concat<axis = 0>(v, w)
      r = Shape(u)
      g = Cast<to = 1>(r)
      f = Mul(g, z) }> })",
                      17);
}

Term random_size(std::mt19937& random, int depth) {
  const Terms leaves = {dimension("N"), dimension("M"), -3, 2, 5};
  if (depth == 0) return leaves[random() % leaves.size()];
  const Term a = random_size(random, depth - 1);
  const Term b = random_size(random, static_cast<int>(random() % depth));
  const Terms choices = {a + b,
                         a - b,
                         a * b,
                         floor_div(a, b),
                         modulo(a, b),
                         min(a, b),
                         max(a, b),
                         ite(less(a, b) || equal(a, 2), a, -b),
                         ite(at_most(a, 3) && !equal(b, 1), 1, 0)};
  return choices[random() % choices.size()];
}

TEST(RoundTrip, EveryKindOfTermIsComputedInEveryOpset) {
  std::mt19937 random(7);
  Terms values = {broadcast(dimension("N"), dimension("M"))};
  while (values.size() < 60) values.push_back(random_size(random, 3));
  Graph graph;
  graph.add_input("x", {ElementType::float32, Shape{dimension("N"), dimension("M")}});
  graph.add_output(
      "y", graph.add("Sizes", {}, {{"type", Term(7)}, {"shape", Terms{60}}, {"values", values}}));
  for (const int opset : {7, 9, 10, 12}) {
    Session session(frontend::lower(graph, {.opsets = {{"", opset}}}), kAsWritten);
    for (const auto& [n, m] :
         {std::pair<std::int64_t, std::int64_t>(0, 1), {1, 0}, {3, 3}, {1, 9}, {8, 1}}) {
      const Tensor result = session.run(inputs_of(graph, n, m)).at(0);
      const Valuation sizes{[&](Term symbol) { return Scalar(symbol.name() == "N" ? n : m); }};
      for (std::int64_t i = 0; i < result.count(); ++i) {
        EXPECT_EQ(result.at(i), evaluate(values[i], sizes))
            << to_string(values[i]) << " in " << opset;
      }
    }
  }
}

}  // namespace
}  // namespace onnxsat::runtime
