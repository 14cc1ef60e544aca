// What only proofs model, against ONNX Runtime: each form must be valid at just the sizes at which
// its kernel runs, and give the same results there.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "frontend/lower.h"
#include "frontend/model_file.h"
#include "frontend/normalize.h"
#include "io/error.h"
#include "runtime/session.h"
#include "tensor/operator.h"
#include "verify/proof/instance.h"
#include "verify/proof/pairing.h"

namespace onnxsat::verify {
namespace {

struct Form {
  std::string name;
  // A dimension's name ends in the size at which the form is valid.
  std::string inputs;
  std::string nodes;
  std::string outputs = "Y";
  int opset = 21;
  // Sizes at which the kernel runs, though its result means nothing, or which end the process.
  std::set<std::string> untried;
};

tensor::Model model_of(const Form& form) {
  return frontend::parse_model(fmt::format(
      R"(<ir_version: 10, opset_import: ["" : {}, "com.microsoft" : 1, "ai.onnx.ml" : 3]>
         g ({}) => ({}) {{ {} }})",
      form.opset, form.inputs, form.outputs, form.nodes));
}

tensor::Graph proof_form(const tensor::Model& model) {
  return frontend::normalize(model, {.least_size = 1, .exact_empty = true});
}

std::string ints(const std::string& name, const std::string& list) {
  return fmt::format("{} = Constant<value_ints = [{}]>() ", name, list);
}

std::vector<Form> elementwise_forms() {
  std::vector<Form> forms;
  for (const char* type : {"Tan",     "Atan",     "Asin",
                           "Acos",    "Sinh",     "Cosh",
                           "Asinh",   "Acosh",    "Atanh",
                           "Round",   "Sign",     "Selu",
                           "Celu",    "Softsign", "ThresholdedRelu",
                           "Shrink",  "Hardmax",  "LpNormalization",
                           "EyeLike", "Trilu"}) {
    forms.push_back({type, "float[a1,b2] X", fmt::format("Y = {}(X)", type)});
  }
  for (const char* type : {"Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor"})
    forms.push_back({type, "int32[a2,b3] X, int32[c3] Z", fmt::format("Y = {}(X, Z)", type)});
  forms.insert(
      forms.end(),
      {{"SignOfIntegers", "int64[a6] X", "Y = Sign(X)"},
       {"Remainder", "int64[a3] X, int64[b3] Z", "Y = Mod<fmod=1>(X, Z)"},
       {"RemainderOfFloats", "float[a3] X, float[b3] Z", "Y = Mod<fmod=1>(X, Z)"},
       {"Xor", "bool[a2,b3] X, bool[c3] Z", "Y = Xor(X, Z)"},
       {"BitwiseNot", "int8[a4] X, uint8[b4] Z", "Y = BitwiseNot(X) U = BitwiseNot(Z)", "Y, U"},
       {"BitShift", "uint8[a4] X",
        R"(k = Constant<value = uint8 {3}>() Y = BitShift<direction="LEFT">(X, k)
           U = BitShift<direction="RIGHT">(X, k))",
        "Y, U"},
       {"IsInf", "float[a6] X",
        R"(k = Constant<value = float[6] {inf, -inf, 0, 1, inf, -inf}>() T = Add(X, k)
           Y = IsInf(T) U = IsInf<detect_negative=0>(T) V = IsInf<detect_positive=0>(T))",
        "Y, U, V"},
       {"SeluOfAnOldOpset", "float[a6] X", "Y = Selu<alpha=2.0>(X)", "Y", 11},
       {"Swish", "float[a6] X", "Y = Swish<alpha=2.0>(X)", "Y", 24},
       {"Clip", "float[a6] X, float lo, float[b1] hi", "Y = Clip(X, lo, hi)"},
       {"ClipOfIntegers", "int32[a6] X, int32 hi", "Y = Clip(X, , hi)"},
       {"ReluOfIntegers", "int32[a6] X", "Y = Relu(X)"},
       {"CubeOfIntegers", "int32[a6] X", "k = Constant<value = int64 {3}>() Y = Pow(X, k)"},
       {"Mean", "float[a2,b3] X, float[c3] Z", "Y = Mean(X, Z, X)"},
       {"CastChain", "double[a6] X", "T = Cast<to=1>(X) Y = Cast<to=10>(T)"},
       {"Scaler", "int64[a3,b2] X",
        "Y = ai.onnx.ml.Scaler<offset=[1.0,2.0], scale=[0.5,3.0]>(X)"}});
  return forms;
}

std::vector<Form> reducing_forms() {
  const std::string last = ints("k", "-1");
  std::vector<Form> forms = {
      {"ArgMax", "float[a3,b4] X", "Y = ArgMax<axis=1>(X)"},
      {"ArgMin", "int32[a5,b3] X", "Y = ArgMin<keepdims=0, select_last_index=1>(X)"},
      {"ReduceProd", "float[a3,b4] X", last + "Y = ReduceProd(X, k)"},
      {"ReduceProdOfIntegers", "int64[a3,3] X", last + "Y = ReduceProd<keepdims=0>(X, k)"},
      {"CumSum", "float[a3,b4] X",
       "k = Constant<value_int = 1>() Y = CumSum(X, k) U = CumSum<exclusive=1, reverse=1>(X, k)",
       "Y, U"},
      {"GlobalMaxPool", "float[a2,b2,c3,d2] X", "Y = GlobalMaxPool(X)"},
      {"GlobalLpPool", "float[a2,b2,c3,d2] X", "Y = GlobalLpPool<p=1>(X)"},
      {"LayerStatistics", "float[a2,b3] X, float[c3] g", "Y, M, S = LayerNormalization(X, g)",
       "Y, M, S"},
      {"MeanVarianceNormalization", "float[a2,b2,c3,d2] X", "Y = MeanVarianceNormalization(X)"},
      {"LogLikelihood", "float[3,4] X, int64[3] t",
       "u = Abs(t) Y = NegativeLogLikelihoodLoss(X, u)"},
      {"SamePadding", "float[1,1,h5,w4] X, float[2,1,p2,q3] W",
       R"(Y = Conv<auto_pad="SAME_UPPER", strides=[2,1]>(X, W)
          U = Conv<auto_pad="SAME_LOWER", strides=[2,2]>(X, W))",
       "Y, U"},
      {"SameConvTranspose", "float[1,a2,h3,w2] X, float[b2,1,3,4] W",
       R"(Y = ConvTranspose<auto_pad="SAME_UPPER", strides=[2,1]>(X, W)
          U = ConvTranspose<auto_pad="SAME_LOWER", strides=[2,2], output_padding=[1,1]>(X, W))",
       "Y, U"},
      {"LpPool", "float[a1,b2,c4] X", "Y = LpPool<kernel_shape=[3], pads=[2,0], strides=[2]>(X)"},
      {"ReduceMinOfTruths", "bool[a4,b2] X", last + "Y = ReduceMin(X, k)"},
      {"MaxPoolOfBytes", "int8[a1,b2,c3] X", "Y = MaxPool<kernel_shape=[2], pads=[1,0]>(X)"},
      {"KernelShape", "float[1,1,h5] X, float[2,1,p2] W", "Y = Conv<kernel_shape=[2]>(X, W)"}};
  for (const char* type : {"ReduceMax", "ReduceMin", "ReduceMean", "ReduceL1", "ReduceSumSquare"}) {
    forms.push_back({fmt::format("{}OfIntegers", type), "int32[a3,b4] X",
                     last + fmt::format("Y = {}(X, k)", type)});
  }
  return forms;
}

std::vector<Form> indexing_forms() {
  const std::string points = "k = Constant<value = int64[2,1,2] {0,1, -1,0}>() ";
  std::vector<Form> forms = {
      {"LowerTriangle", "int64[a2,b3,c4] X",
       "k = Constant<value_int = 1>() Y = Trilu<upper=0>(X, k)"},
      {"OneHot", "int64[a5] X, float[b2] v", ints("k", "3") + "Y = OneHot<axis=0>(X, k, v)"},
      {"GatherND", "float[a3,b3,c2] X, int64[d2,2] i", "Y = GatherND(X, i)"},
      {"GatherNDOfBatches", "float[a2,b3,c2] X, int64[a2,d2,1] i",
       "Y = GatherND<batch_dims=1>(X, i)"},
      {"ScatterND", "float[a3,b3,c2] X, float[d2,e1,f2] U", points + "Y = ScatterND(X, k, U)"},
      {"Scatter", "float[a3,b2] X, int64[1,c2] i, float[1,d2] U", "Y = Scatter(X, i, U)", "Y", 10},
      {"SequenceAt", "float[a2,5] X, float[b3,c2] Z",
       "two = Constant<value_int = 2>() last = Constant<value_int = -1>()"
       "s = SplitToSequence<axis=1>(X, two) Y = SequenceAt(s, last)"
       "t = SequenceInsert(s, Z, two) U = SequenceAt(t, two) V = SequenceLength(t)",
       "Y, U, V"},
      {"ConcatFromSequence", "float[a2,3] X, float[b2] Z",
       "s = SplitToSequence<axis=1, keepdims=0>(X) t = SequenceInsert(s, Z)"
       "Y = ConcatFromSequence<axis=-1, new_axis=1>(t)"
       "u = SequenceConstruct(Z, Z) U = ConcatFromSequence<axis=0>(u)",
       "Y, U"},
      {"PadWithAValue", "float[a2,b3] X, float v", ints("k", "1,-1,0,2") + "Y = Pad(X, k, v)"},
      {"CenterCropPad", "float[a2,b5] X", ints("k", "3,3") + "Y = CenterCropPad(X, k)"},
      {"ReshapeToAnyEntries", "float[a2,b3] X, float[c1] Z",
       ints("k", "2") + ints("n", "3") +
           "s = Shape(Z) e = Sub(s, k) t = Concat<axis=0>(e, n) Y = Reshape(X, t)"},
      {"SliceByAnyStep", "float[a5] X, float[b1] Z",
       ints("k", "3") + ints("z", "0") + ints("s", "-2") +
           "n = Shape(Z) d = Add(n, n) t = Sub(d, k) Y = Slice(X, s, z, z, t) e = Shape(X)"
           "U = Slice(X, z, e, z, t)",
       "Y, U"},
      {"RangeByAnyStep", "float[b1] Z",
       "a = Constant<value_int = 3>() b = Constant<value_int = -2>() n = Size(Z) d = Add(n, n)"
       "t = Sub(d, a) Y = Range(a, b, t) U = Range(b, a, t)",
       "Y, U"},
      {"RangeOfFloats", "float[a3] X",
       "a = Constant<value_float = 7.0>() b = Constant<value_float = 0.0>()"
       "c = Constant<value_float = -3.0>() r = Range(a, b, c) Y = Add(X, r)"}};
  for (const char* mode : {"edge", "reflect", "wrap"}) {
    forms.push_back(
        {.name = fmt::format("Pad_{}", mode),
         .inputs = "float[a3,b4] X",
         .nodes = ints("k", "2,-1,1,2") + fmt::format("Y = Pad<mode=\"{}\">(X, k)", mode),
         .untried = {"a3=1"}});
  }
  for (const char* how : {"add", "max", "min"}) {
    forms.push_back({fmt::format("ScatterND_{}", how),
                     "float[a3,b2] X, int64[c4,1] i, float[d4,e2] U",
                     fmt::format("Y = ScatterND<reduction=\"{}\">(X, i, U)", how)});
    forms.push_back({fmt::format("ScatterElements_{}", how),
                     "float[a3,b3] X, int64[c4,d2] i, float[e4,f2] U",
                     fmt::format("Y = ScatterElements<reduction=\"{}\">(X, i, U)", how)});
  }
  return forms;
}

std::vector<Form> quantized_forms() {
  return {
      {"Quantize", "float[a2,b3] X, float[c3] s, int8[c3] z", "Y = QuantizeLinear(X, s, z)"},
      {"QuantizeToBytes", "float[a6] X, float s", "Y = QuantizeLinear(X, s)"},
      {"Dequantize", "uint8[a2,b3] X, float[c2] s, uint8[d2] z",
       "Y = DequantizeLinear<axis=0>(X, s, z)"},
      {"MatMulInteger", "uint8[a2,b3] X, uint8[c3,d2] W, uint8 x, uint8[e2] w",
       "Y = MatMulInteger(X, W, x, w)"},
      {"ConvInteger", "uint8[1,a2,b3,3] X, uint8[c2,d2,2,2] W, uint8 x, uint8 w",
       "Y = ConvInteger<pads=[1,0,0,1]>(X, W, x, w)"},
      {"QLinearMatMul", "uint8[a2,b3] X, uint8[c3,2] W, float s, float[2] t, uint8 z, uint8[2] w",
       "Y = QLinearMatMul(X, s, z, W, t, w, s, z)"},
      {"QLinearConv", "uint8[1,a2,b3] X, uint8[2,c2,2] W, float s, float[2] t, uint8 z, int32[2] B",
       "Y = QLinearConv<pads=[1,0]>(X, s, z, W, t, z, s, z, B)"},
      {"MatMulIntegerToFloat",
       "uint8[a2,b3] X, uint8[c3,d2] W, float s, float[d2] t, uint8 x, uint8 w, float[d2] B",
       "Y = com.microsoft.MatMulIntegerToFloat(X, W, s, t, x, w, B)"}};
}

std::vector<Form> fused_forms() {
  const std::string conv = "float[a2,b2,c3,3] X, float[d2,e2,2,2] W, float[d2] B";
  const std::string gemm = "float[a2,b3] X, float[c4,d3] W, float[e4] B";
  const std::string biased = "float[a2,b3] X, float[c3] B";
  return {
      {"FusedConv", conv,
       R"(Y = com.microsoft.FusedConv<activation="Clip", activation_params=[-1.0,2.0]>(X, W, B))"},
      {"FusedConvWithASum", conv + ", float[f2,g2,h2,i2] Z",
       R"(Y = com.microsoft.FusedConv<activation="Tanh">(X, W, B, Z))"},
      {"FusedGemm", gemm,
       R"(Y = com.microsoft.FusedGemm<transB=1, activation="LeakyRelu", activation_alpha=0.25>(X, W, B)
          U = com.microsoft.FusedGemm<transB=1, activation="HardSigmoid", activation_alpha=0.25,
                                      activation_beta=0.75>(X, W, B))",
       "Y, U"},
      {"FusedMatMul", "float[a2,b3,c4] X, float[d2,e3] W",
       "Y = com.microsoft.FusedMatMul<transA=1, transB=1, alpha=0.5>(X, W)"},
      {"FusedMatMulOfBatches", "float[a3,b2,c4] X, float[d4,b2,f5] W",
       "Y = com.microsoft.FusedMatMul<transBatchA=1, transBatchB=1>(X, W)"},
      {"Gelus", "float[a6] X",
       "Y = com.microsoft.Gelu(X) U = com.microsoft.FastGelu(X) V = com.microsoft.QuickGelu(X)",
       "Y, U, V"},
      {"BiasGelu", biased, "Y = com.microsoft.BiasGelu(X, B)"},
      {"FastGeluWithABias", biased, "Y = com.microsoft.FastGelu(X, B)"},
      {"SimplifiedLayerNormalization", biased, "Y = SimplifiedLayerNormalization(X, B)"},
      {"EarlyLayerNormalization", biased, "Y = LayerNormalization(X, B, B)", "Y", 13},
      {.name = "SkipLayerNormalization",
       .inputs = "float[a2,b3,c4] X, float[a2,e3,f4] Z, float[g4] G, float[h4] B, float[i4] C",
       .nodes = "Y, m, s, T = com.microsoft.SkipLayerNormalization<epsilon=0.01>(X, Z, G, B, C)",
       .outputs = "Y, T"},
      {"SkipSimplifiedLayerNormalization",
       "float[a2,b3,c4] X, float[e3,f4] Z, float[g4] G, float[i4] C",
       "Y = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.01>(X, Z, G, C)"}};
}

std::vector<Form> attention_forms() {
  const std::string flat = "float[a2,b3,4] Q, float[c2,d2,4] K, float[e2,f2,6] V";
  const std::string heads = "float[a2,4,b3,g2] Q, float[c2,2,d2,h2] K, float[e2,2,f2,3] V";
  const std::string angles = "float[g5,2] C, float[h5,2] S";
  return {
      {"AttentionWithHeadAxes", heads + ", float[i3,j2] M", "Y = Attention(Q, K, V, M)", "Y", 23},
      {"CausalAttention", "float[a2,b3,4] Q, float[c2,b3,4] K, float[b3,j3] M",
       "Y = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(Q, K, K, M)", "Y", 23},
      {"AttentionWithACache", heads + ", float[i2,2,j3,k2] P, float[l2,2,m3,3] R",
       "Y, S, T = Attention<scale=0.5>(Q, K, V, , P, R)", "Y, S, T", 23},
      {"MultiHeadAttention", flat + ", float[g14] B, float[h2,i2,j3,k2] M",
       "Y = com.microsoft.MultiHeadAttention<num_heads=2>(Q, K, V, B, , M)"},
      {"MultiHeadAttentionWithPadding", "float[a2,b3,4] Q, float[a2,c4,4] K, int32[a2,c4] M",
       "Y = com.microsoft.MultiHeadAttention<num_heads=2, mask_filter_value=-3.0>(Q, K, K, , M)"},
      {"MultiHeadAttentionWithACache", "float[a2,b3,4] Q, float[c2,2,d3,2] P, float[e2,2,f3,2] R",
       "Y, S, T = com.microsoft.MultiHeadAttention<num_heads=2>(Q, Q, Q, , , , P, R)", "Y, S, T"},
      {"ProjectedAttention", "float[a2,b3,c2] X, float[d2,12] W, float[e12] B, int32[a2,b3] M",
       "Y = com.microsoft.Attention<num_heads=2, mask_filter_value=-3.0>(X, W, B, M)"},
      {"InterleavedRotaryEmbedding", "float[a2,b2,c3,6] X, float[d2,e3,2] C, float[f2,g3,2] S",
       "Y = RotaryEmbedding<interleaved=1, rotary_embedding_dim=4>(X, C, S)", "Y", 23},
      {"RotaryEmbeddingByPosition", "float[a2,b3,8] X, int64[c2,d3] I, " + angles,
       "P = Abs(I) Y = RotaryEmbedding<num_heads=2>(X, C, S, P)", "Y", 23},
      {"RuntimeRotaryEmbedding", "float[a2,b3,8] X, float[a2,2,b3,4] Z, int64[c2,d3] I, " + angles,
       "P = Abs(I) Y = com.microsoft.RotaryEmbedding(X, P, C, S)"
       "U = com.microsoft.RotaryEmbedding<interleaved=1>(Z, P, C, S)",
       "Y, U"}};
}

std::vector<Form> all_forms() {
  std::vector<Form> forms;
  for (const auto some : {elementwise_forms, reducing_forms, indexing_forms, quantized_forms,
                          fused_forms, attention_forms}) {
    forms.append_range(some());
  }
  return forms;
}

// The sizes that the names say, and each of them changed to 1 and to one more.
std::vector<std::pair<std::string, Assignment>> sizes_to_try(const tensor::Graph& graph) {
  Assignment usual;
  for (const Term symbol : input_symbols(graph)) usual[symbol] = std::stol(symbol.name().substr(1));
  std::vector<std::pair<std::string, Assignment>> all = {{"", usual}};
  for (const auto& [symbol, size] : usual) {
    for (const std::int64_t other : {std::int64_t{1}, std::get<std::int64_t>(size) + 1})
      all.emplace_back(fmt::format("{}={}", symbol.name(), other), usual).second[symbol] = other;
  }
  return all;
}

bool divides_by_zero(const Run& run) { return run.complaint.contains("divided by zero"); }

// Returns whether values were compared.
bool expect_same_run(const tensor::Graph& graph, runtime::Session& session,
                     const std::vector<tensor::Tensor>& inputs) {
  const Run ours = run_reference(graph, inputs);
  EXPECT_NE(ours.status, Run::Status::unable);
  if (divides_by_zero(ours) || ours.undefined) return false;
  runtime::NamedTensors feed;
  for (std::size_t i = 0; i < inputs.size(); ++i) feed[graph[graph.inputs[i]].name] = inputs[i];
  try {
    const Run kernel = run_of(session.run(feed));
    const auto difference = compare_runs(graph, kernel, ours, 2e-3);
    EXPECT_FALSE(difference) << difference.value_or(Disagreement{}).reason;
    return true;
  } catch (const Error& error) {
    EXPECT_EQ(ours.status, Run::Status::invalid) << error.what();
    return false;
  }
}

using ProofForm = testing::TestWithParam<Form>;

TEST_P(ProofForm, AgreesWithOnnxRuntime) {
  const tensor::Model model = model_of(GetParam());
  const tensor::Claim claim{proof_form(model)};
  for (const tensor::Node& node : claim.before.nodes)
    ASSERT_NE(node.op.definition, nullptr) << to_string(claim.before);
  runtime::Session session(model, {.optimization = runtime::Optimization::none});
  Random random(0);
  int compared = 0;
  for (const auto& [change, sizes] : sizes_to_try(claim.before)) {
    if (GetParam().untried.contains(change)) continue;
    SCOPED_TRACE(change);
    const tensor::Claim instance = instantiate(claim, sizes);
    for (const DataStyle style : {DataStyle::ordinary, DataStyle::positive, DataStyle::negative})
      compared += expect_same_run(instance.before, session, *draw_inputs(instance, style, random));
  }
  EXPECT_GT(compared, 0);
}

INSTANTIATE_TEST_SUITE_P(Each, ProofForm, testing::ValuesIn(all_forms()),
                         [](const auto& info) { return info.param.name; });

TEST(ProofForms, AreNotTheOptimizers) {
  for (const Form& form : all_forms()) {
    for (const tensor::Node& node : frontend::normalize(model_of(form)).nodes) {
      const tensor::Operator* entry = node.op.definition;
      EXPECT_FALSE(entry != nullptr && entry->in_class("ForProofs")) << form.name;
    }
  }
}

TEST(ProofForms, CoverEveryEntryThatIsForProofs) {
  // Only the prover adds these.
  std::set<std::string> seen = {"Known", "Retyped"};
  for (const Form& form : all_forms()) {
    for (const tensor::Node& node : proof_form(model_of(form)).nodes) seen.insert(node.op.type);
  }
  for (const tensor::Operator& entry : tensor::operators())
    EXPECT_TRUE(!entry.in_class("ForProofs") || seen.contains(entry.name)) << entry.name;
}

TEST(ProofForms, AreTheEntriesThatRuntimeOperatorsWereWrittenFrom) {
  const Term batch = tensor::dimension("N");
  const Term tokens = tensor::dimension("S");
  const std::vector<std::pair<tensor::Op, std::vector<Terms>>> entries = {
      {tensor::make_op("FusedConv", {{"activation", "LeakyRelu"}, {"first", tensor::real(0.25)}},
                       4),
       {{batch, 2, 5, 5}, {3, 2, 2, 2}, {3}}},
      {tensor::make_op("FusedGemm", {{"activation", "Tanh"}}, 2), {{batch, 2}, {2, 3}, {3}}},
      {tensor::make_op("Attention", {{"q_num_heads", Term(2)}, {"kv_num_heads", Term(2)}}, 3),
       {{batch, tokens, 4}, {batch, tokens, 4}, {batch, tokens, 6}, {batch, 1, tokens, tokens}}},
      {tensor::make_op("RotaryEmbedding", {{"num_heads", Term(2)}}, 3),
       {{batch, tokens, 8}, {batch, tokens, 2}, {batch, tokens, 2}}}};
  for (const auto& [op, shapes] : entries) {
    tensor::Graph graph;
    for (const Terms& shape : shapes)
      graph.add_input(fmt::format("x{}", graph.inputs.size()),
                      {tensor::ElementType::float32, shape});
    graph.add_output("y", graph.add(op.type, graph.inputs, op.attributes));
    const tensor::Graph read =
        proof_form(frontend::lower(graph, {.ir_version = 8, .opsets = {{"", 18}}}, {18, true}));
    ASSERT_FALSE(read.nodes.empty());
    EXPECT_EQ(to_string(read.nodes.back().op), to_string(op)) << to_string(read);
    EXPECT_EQ(read.nodes.back().inputs, read.inputs) << to_string(read);
  }
}

TEST(ProofForms, StayOpaqueWhereNothingCoversThem) {
  for (const char* nodes : {"Y = com.microsoft.QuickGelu<beta=2.0>(X)",
                            "Y = com.microsoft.BiasGelu(X)", "Y = com.microsoft.BiasGelu(X, X)",
                            "Y = com.microsoft.FusedGemm<activation=\"LeakyRelu\">(X, X)",
                            "Y = com.microsoft.FusedMatMul<transA=\"yes\">(X, X)",
                            "Y = com.microsoft.MultiHeadAttention<num_heads=0>(X, X, X)",
                            "Y = com.microsoft.RotaryEmbedding(X, X, X, X)",
                            "T, Y = com.microsoft.SkipLayerNormalization(X, X, v)",
                            "Y = Clip(X, v)", "Y = PRelu(v, X)", "Y = Bernoulli(X)"}) {
    const tensor::Graph graph = proof_form(model_of({"", "float[3,3] X, float[3] v", nodes}));
    ASSERT_EQ(graph.nodes.size(), 1) << nodes;
    EXPECT_EQ(graph.nodes[0].op.definition, nullptr) << nodes;
  }
}

}  // namespace
}  // namespace onnxsat::verify
