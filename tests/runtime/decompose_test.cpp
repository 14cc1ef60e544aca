// Each operator that decompose() spells out gives what ONNX Runtime's own kernel for it gives.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "frontend/lower.h"
#include "frontend/model_file.h"
#include "frontend/normalize.h"
#include "runtime/fold.h"
#include "runtime/session.h"

namespace onnxsat::runtime {
namespace {

// Quarters from -3 to 3, so that ties occur. Every dynamic size is `size`.
NamedTensors quarters_for(const tensor::Graph& graph, std::int64_t size, bool with_nan) {
  std::mt19937 random(5);
  NamedTensors inputs;
  for (const tensor::ValueId id : graph.inputs) {
    tensor::Tensor::Sizes sizes;
    for (const tensor::Term term : graph[id].type.shape.value())
      sizes.push_back(term.as_integer().value_or(size));
    std::vector<tensor::Scalar> values(
        std::reduce(sizes.begin(), sizes.end(), 1, std::multiplies()));
    for (tensor::Scalar& value : values) value = static_cast<double>(random() % 25) / 4 - 3;
    if (with_nan) values.at(0) = std::nan("");
    inputs[graph[id].name] = tensor::Tensor::from_scalars(graph[id].type.element, sizes, values);
  }
  return inputs;
}

void expect_spelled_out(std::string_view type, const std::string& text, int target,
                        bool with_nan = false) {
  SCOPED_TRACE(text);
  const tensor::Model model =
      frontend::parse_model("<ir_version: 10, opset_import: [\"\": 23]> g " + text);
  tensor::Graph graph = frontend::normalize(model);
  frontend::decompose(graph, {target});
  fold_constants(graph, plan_folding(graph, 1 << 20), model);
  const tensor::Model written = frontend::lower(graph, model, {target});
  for (const tensor::Node& node : written.graph.nodes) ASSERT_NE(node.op.type, type);
  constexpr SessionOptions kPlain{.optimization = Optimization::none};
  for (const std::int64_t size : {1, 3}) {
    const NamedTensors inputs = quarters_for(model.graph, size, with_nan);
    const tensor::Tensor expected = Session(model, kPlain).run(inputs).at(0);
    const tensor::Tensor actual = Session(written, kPlain).run(inputs).at(0);
    ASSERT_EQ(actual.type(), expected.type());
    const double tolerance = bits_of(expected.element()) == 16 ? 1e-2 : 1e-5;
    for (std::int64_t i = 0; i < expected.count(); ++i) {
      EXPECT_THAT(tensor::to_double(actual.at(i)),
                  ::testing::NanSensitiveDoubleNear(tensor::to_double(expected.at(i)), tolerance));
    }
  }
}

TEST(Decompose, Activations) {
  for (const char* node : {"Gelu", "Gelu<approximate = \"tanh\">", "HardSwish"}) {
    const std::string_view type(node, std::strcspn(node, "<"));
    expect_spelled_out(
        type, fmt::format("(float[N,20] x) => (float[N,20] y) {{ y = {}(x) }}", node), 13, true);
  }
}

TEST(Decompose, Normalizations) {
  for (const char* element : {"float", "float16"}) {
    for (const auto& [type, operands] : {std::pair("LayerNormalization", "x, s, b"),
                                         {"LayerNormalization", "x, s"},
                                         {"RMSNormalization", "x, s"}}) {
      expect_spelled_out(type,
                         fmt::format(R"(({0}[N,3,4] x, {0}[3,4] s, {0}[3,4] b) => ({0}[N,3,4] y) {{
        y = {1}<axis = 1, epsilon = 0.5>({2}) }})",
                                     element, type, operands),
                         13);
    }
  }
}

TEST(Decompose, ComparisonsWithTiesAndNan) {
  for (const char* type : {"LessOrEqual", "GreaterOrEqual"}) {
    for (const std::string_view element : {"float", "int32"}) {
      expect_spelled_out(
          type,
          fmt::format("({0}[N,60] a, {0}[60] b) => (bool[N,60] y) {{ y = {1}(a, b) }}", element,
                      type),
          11, element == "float");
    }
  }
}

TEST(Decompose, AttentionWithSharedKeysAndAMask) {
  for (const char* mask : {"N,1,N,5", "1,1,N,5"}) {
    for (const char* operands : {"q, k, v", "q, k, v, m"}) {
      expect_spelled_out("Attention",
                         fmt::format(R"(
        (float[N,N,8] q, float[N,5,4] k, float[N,5,6] v, float[{}] m) => (float[N,N,12] y) {{
          y = Attention<q_num_heads = 4, kv_num_heads = 2>({}) }})",
                                     mask, operands),
                         17);
    }
  }
}

TEST(Decompose, RotaryEmbedding) {
  expect_spelled_out("RotaryEmbedding", R"(
    (float[N,N,8] x, float[N,N,2] c, float[N,N,2] s) => (float[N,N,8] y) {
      y = RotaryEmbedding<num_heads = 2>(x, c, s) })",
                     13);
}

TEST(Decompose, SlicesWithSteps) {
  for (const char* run : {"1, 7, 2", "6, -100, -3"}) {
    expect_spelled_out("Slice",
                       fmt::format(R"((float[N,7] x) => (float[N,3] y)
      <int64[3] run = {{{}}}, int64[1] one = {{1}}> {{
        start, end, step = Split<num_outputs = 3>(run)
        y = Slice(x, start, end, one, step) }})",
                                   run),
                       9);
  }
}

}  // namespace
}  // namespace onnxsat::runtime
