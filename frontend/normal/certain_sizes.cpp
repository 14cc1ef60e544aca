#include "frontend/normal/certain_sizes.h"

#include <algorithm>
#include <string_view>

#include "tensor/operator.h"

namespace onnxsat::frontend {
namespace {

// Each result's sizes are an operand's, or their broadcast. So too for the table's Unary and
// Binary.
constexpr std::string_view kElementwise =
    " Abs Acos Acosh And Asin Asinh Atan Atanh BatchNormalization Bernoulli BitShift BitwiseAnd"
    " BitwiseNot BitwiseOr BitwiseXor Cast CastLike Celu Clip Cosh CumSum DequantizeLinear Dropout"
    " DynamicQuantizeLinear Equal EyeLike Greater GreaterOrEqual GroupNormalization Hardmax"
    " Identity InstanceNormalization IsInf IsNaN LRN LayerNormalization Less LessOrEqual LogSoftmax"
    " LpNormalization Mean MeanVarianceNormalization Mish Mod Not Or QuantizeLinear"
    " RMSNormalization RandomNormalLike RandomUniformLike RegexFullMatch ReverseSequence"
    " RotaryEmbedding Round Scatter ScatterElements ScatterND Selu Shrink Sign Sinh Softmax"
    " Softplus Softsign StringConcat Sum Swish Tan TensorScatter ThresholdedRelu Trilu Where Xor ";
// Sizes are moved, dropped, multiplied or given outright, and never rounded.
constexpr std::string_view kRearranging =
    " ArgMax ArgMin Attention Compress Constant ConstantOfShape DepthToSpace Det Expand Flatten GRU"
    " Gather GatherElements GatherND Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample"
    " LSTM MatMul MatMulInteger MaxRoiPool Multinomial NonMaxSuppression OneHot OptionalHasElement"
    " Pad QLinearMatMul RNN RandomNormal RandomUniform ReduceL1 ReduceL2 ReduceLogSum"
    " ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Reshape"
    " RoiAlign SequenceLength Shape Size SpaceToDepth Split Tile TopK Transpose Unique Unsqueeze ";
constexpr std::string_view kConvolutions = " Conv ConvInteger QLinearConv ";
constexpr std::string_view kPools = " AveragePool LpPool MaxPool ";
// Of the domain ai.onnx.ml.
constexpr std::string_view kElementwiseMl =
    " Binarizer CategoryMapper Imputer LabelEncoder Normalizer Scaler ";

bool is_listed(std::string_view list, const tensor::Op& op) {
  return list.contains(" " + op.type + " ");
}

// Whether the attribute is there, and is not one that does nothing.
bool has_effect(const tensor::Op& op, std::string_view name) {
  const tensor::AttributeValue* value = op.find(name);
  if (value == nullptr || *value == tensor::AttributeValue(tensor::Term(0))) return false;
  if (const auto* list = std::get_if<tensor::Terms>(value))
    return *list != tensor::Terms(list->size(), 1);
  const auto* text = std::get_if<std::string>(value);
  return text == nullptr || *text != "NOTSET";
}

}  // namespace

Certainty certainty_of(const tensor::Op& op, std::span<const Operand> operands) {
  using enum Certainty;
  if (op.domain == "ai.onnx.ml" && is_listed(kElementwiseMl, op)) return sizes;
  if (!op.domain.empty()) return nothing;
  if (is_listed(kPools, op)) {
    const bool dilates_padded = has_effect(op, "auto_pad") && has_effect(op, "dilations");
    return dilates_padded || has_effect(op, "ceil_mode") ? batch_and_channels : sizes;
  }
  if (op.type == "ConvTranspose")
    return has_effect(op, "auto_pad") || op.find("output_shape") ? batch_and_channels : sizes;
  // Runtimes disagree on an empty list of axes, and on the rank of a scalar's NonZero.
  if (op.type == "Squeeze")
    return operands.size() > 1 && operands[1].type.shape == tensor::Shape{0} ? nothing : sizes;
  if (op.type == "NonZero")
    return operands.empty() || operands[0].type.shape == tensor::Shape{} ? rank : sizes;
  const tensor::Operator* entry = tensor::find_operator(op.type);
  const bool is_elementwise =
      is_listed(kElementwise, op) ||
      (entry != nullptr && (entry->in_class("Unary") || entry->in_class("Binary")));
  return is_elementwise || is_listed(kRearranging, op) || is_listed(kConvolutions, op) ? sizes
                                                                                       : rank;
}

}  // namespace onnxsat::frontend
