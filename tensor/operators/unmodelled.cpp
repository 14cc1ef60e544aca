// The traits of operators that have no definition here. An entry only lets more rules fire around
// the operator, or prices it better.

#include <map>
#include <ranges>

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

using TraitsByName = std::map<std::string, Traits, std::less<>>;

void add_sizings(TraitsByName& table) {
  const auto add = [&](Sizing sizing, const std::string& domain, std::string_view names) {
    for (const auto name : std::views::split(names, ' '))
      table[domain + std::string(std::string_view(name))].sizing = sizing;
  };
  // The result is shaped as the operands are.
  add(Sizing::plain, "",
      "Abs Acos Acosh And Asin Asinh Atan Atanh BatchNormalization Bernoulli BitShift "
      "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike Celu Clip Cosh CumSum "
      "DequantizeLinear Dropout DynamicQuantizeLinear Equal EyeLike Greater GreaterOrEqual "
      "GroupNormalization Hardmax Identity InstanceNormalization IsInf IsNaN LRN "
      "LayerNormalization Less LessOrEqual LogSoftmax LpNormalization Mean "
      "MeanVarianceNormalization Mish Mod Not Or QuantizeLinear RMSNormalization "
      "RandomNormalLike RandomUniformLike RegexFullMatch ReverseSequence RotaryEmbedding "
      "Round Scatter ScatterElements ScatterND Selu Shrink Sign Sinh Softmax Softplus "
      "Softsign StringConcat Sum Swish Tan TensorScatter ThresholdedRelu Trilu Where Xor");
  add(Sizing::plain, "ai.onnx.ml.",
      "Binarizer CategoryMapper Imputer LabelEncoder Normalizer Scaler");
  add(Sizing::plain, "",
      "ArgMax ArgMin Attention Compress Constant ConstantOfShape Conv ConvInteger "
      "DepthToSpace Det Expand Flatten GRU Gather GatherElements GatherND Gemm "
      "GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample LSTM MatMul MatMulInteger "
      "MaxRoiPool Multinomial NonMaxSuppression OneHot OptionalHasElement Pad QLinearConv "
      "QLinearMatMul RNN RandomNormal RandomUniform ReduceL1 ReduceL2 ReduceLogSum "
      "ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare "
      "Reshape RoiAlign SequenceLength Shape Size SpaceToDepth Split Tile TopK Transpose "
      "Unique Unsqueeze");
  add(Sizing::windows, "", "AveragePool LpPool MaxPool");
}

TraitsByName opaque_traits() {
  using enum Effect;
  TraitsByName table;
  const auto add = [&](std::initializer_list<const char*> names, const Traits& traits) {
    for (const char* name : names) table.emplace(name, traits);
  };
  add({"Shape", "Size", "EyeLike", "RandomNormal", "RandomNormalLike", "RandomUniform",
       "RandomUniformLike"},
      {ignores});
  add({"Split", "Squeeze", "Unsqueeze", "Flatten", "GatherND", "Compress", "ReverseSequence"},
      {moves});
  add({"ConstantOfShape"}, {fills});
  add({"Trilu"}, {.effect = overwrites, .range = anything});
  add({"GlobalMaxPool"}, {.effect = selects, .range = within_operands});
  add({"Round", "Sign", "OneHot", "NonZero", "DynamicQuantizeLinear"}, {steps});
  add({"ArgMax", "ArgMin", "TopK", "Hardmax", "NonMaxSuppression"}, {ranks});
  add({"IsInf"}, {tests});
  add({"Mean", "CumSum", "STFT", "DFT"}, {adds});
  add({"Resize", "Upsample", "RoiAlign", "GridSample", "Dropout"},
      {.effect = adds, .data_operands = 1});
  add({"Atan", "Celu", "Selu", "Softsign"}, {.effect = curves, .zeros = Zeros::at_zero});
  add({"Einsum"}, {.effect = weighs, .work = Work::product});
  add({"LSTM", "GRU", "RNN"}, {.effect = weighs, .work = Work::recurrence});
  add({"ConvInteger"}, {.dequantizes = true, .work = Work::convolution});
  add({"MatMulInteger"}, {.dequantizes = true, .work = Work::product});
  add({"QLinearConv", "DeformConv", "com.microsoft.QLinearConv", "com.microsoft.FusedConv",
       "com.microsoft.NhwcConv", "com.microsoft.NhwcFusedConv", "com.microsoft.nchwc.Conv"},
      {.work = Work::convolution});
  add({"QLinearMatMul", "com.microsoft.FusedGemm", "com.microsoft.FusedMatMul",
       "com.microsoft.QGemm", "com.microsoft.MatMulNBits", "com.microsoft.MatMulBnb4",
       "com.microsoft.DynamicQuantizeMatMul", "com.microsoft.MatMulIntegerToFloat"},
      {.work = Work::product});
  add({"com.microsoft.DynamicQuantizeLSTM"}, {.work = Work::recurrence});
  add({"com.microsoft.Attention", "com.microsoft.QAttention", "com.microsoft.MultiHeadAttention",
       "com.microsoft.GroupQueryAttention"},
      {.work = Work::attention});
  // A modelled operator stays opaque in the forms that its entry does not cover.
  for (const Operator& entry : operators()) {
    if (entry.in_class("ForProofs")) continue;
    Traits traits = entry.traits;
    if (traits.range != nullptr && !entry.attributes.empty()) traits.range = anything;
    if (traits.gain != nullptr && !entry.attributes.empty()) traits = {.work = traits.work};
    if (entry.in_class("Unary") || entry.in_class("Binary")) traits.sizing = Sizing::plain;
    table.emplace(entry.name, traits);
  }
  add_sizings(table);
  return table;
}

}  // namespace

const Traits& traits_of(const Op& op) {
  if (op.definition != nullptr) return op.definition->traits;
  static const TraitsByName table = opaque_traits();
  static const Traits unknown;
  const auto found = table.find(op.domain.empty() ? op.type : op.domain + "." + op.type);
  return found != table.end() ? found->second : unknown;
}

}  // namespace onnxsat::tensor
