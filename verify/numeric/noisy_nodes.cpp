// Noise in the inputs alone does not show what (x + 1000) - 1000 or 1 + erf(x) loses. So each
// result that is rounded is multiplied by random numbers near 1, and so is an operand of each node
// that may sum terms which cancel. Whole numbers, and sizes computed in floats, are exact and get
// no noise.

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "tensor/bodies.h"
#include "verify/numeric/noise.h"
#include "verify/numeric/seeds.h"

namespace onnxsat::verify {
namespace {

using tensor::ElementType;
using tensor::Graph;
using tensor::kAbsent;
using tensor::Model;
using tensor::Node;
using tensor::Tensor;
using tensor::ValueId;
using Names = std::set<std::string_view>;

// Of the largest result in a channel: a fast convolution errs by the scale of the neighbours.
constexpr double kConvolutionNoise = 2e-6;
constexpr double kAbsoluteNoise = 2.5e-7;
constexpr std::int64_t kMostSettings = 16;

// Their results are elements of their operands, but for the sign.
const Names kSelecting{"Abs",
                       "Clip",
                       "Compress",
                       "Concat",
                       "DepthToSpace",
                       "Dropout",
                       "Expand",
                       "Flatten",
                       "Gather",
                       "GatherElements",
                       "GatherND",
                       "GlobalMaxPool",
                       "Identity",
                       "Max",
                       "MaxPool",
                       "Min",
                       "Neg",
                       "Pad",
                       "ReduceMax",
                       "ReduceMin",
                       "Relu",
                       "Reshape",
                       "ScatterElements",
                       "ScatterND",
                       "Slice",
                       "SpaceToDepth",
                       "Split",
                       "Squeeze",
                       "Tile",
                       "TopK",
                       "Transpose",
                       "Trilu",
                       "Unsqueeze",
                       "Where"};
const Names kGivingWholes{"Ceil", "ConstantOfShape", "Floor", "Hardmax", "Round", "Sign"};
const Names kKeepingWholes{"Add", "Cast",      "CastLike", "CumSum", "MatMul",
                           "Mul", "ReduceSum", "Sub",      "Sum"};
const Names kBinary{"Add", "Div", "Mul", "Sub"};
// Besides those, they have no terms that could cancel.
const Names kRoundingOnce{"Cast", "CastLike", "DequantizeLinear", "Erf", "Exp", "LeakyRelu", "Pow",
                          "Sqrt", "Tanh"};
// Their kernels add or subtract 1, so that small results have few right digits.
const Names kRoundingAtOne{"Celu",       "Elu",  "Gelu", "GRU",  "HardSigmoid", "HardSwish",
                           "LogSoftmax", "LSTM", "Mish", "Selu", "Sigmoid",     "Softplus"};
const Names kGivingNoFloats{
    "ArgMax",         "ArgMin", "Equal",       "Greater",     "GreaterOrEqual",    "IsInf",
    "IsNaN",          "Less",   "LessOrEqual", "Multinomial", "NonMaxSuppression", "NonZero",
    "QuantizeLinear", "Shape",  "Size"};

// The most by which a result is off, as a share of it; 0 for types that get no noise.
double noise_of(ElementType element) {
  // Attributes such as epsilon have only 32 bits.
  if (element == ElementType::float64) return 2e-7;
  if (element == ElementType::float32) return 8e-6;
  return element == ElementType::float16 ? 1.5e-3 : 0;
}

// What is known of a value. A file need not state the types of computed ones.
struct Origin {
  // int64 stands for all that are not floats.
  ElementType element = ElementType::undefined;
  // It comes from inputs or weights, and not just from sizes and settings.
  bool varies = false;
  bool is_whole = false;
  bool has_noise = false;
};

Origin origin_of(const tensor::Value& value) {
  if (!value.data) return {value.type.element, true, !is_float(value.type.element)};
  const Tensor& data = *value.data;
  const bool is_weight = data.count() > kMostSettings;
  bool is_whole = !is_float(data.element()) || !is_weight;
  for (std::int64_t i = 0; is_whole && is_float(data.element()) && i < data.count(); ++i)
    is_whole = std::trunc(tensor::to_double(data.at(i))) == tensor::to_double(data.at(i));
  return {data.element(), is_weight, is_whole};
}

ElementType result_element(const Node& node, std::span<const Origin> operands) {
  const std::string& type = node.op.type;
  const auto of = [&](std::size_t i) {
    return i < operands.size() ? operands[i].element : ElementType::undefined;
  };
  const auto either = [&](std::size_t i) {
    return of(i) != ElementType::undefined ? of(i) : of(i + 1);
  };
  if (!node.op.domain.empty() || !bodies_of(node.op).empty() || type.contains("Sequence") ||
      type.starts_with("Optional") || type.ends_with("Window") || type == "MelWeightMatrix")
    return ElementType::undefined;
  if (kGivingNoFloats.contains(type) || type == "DynamicQuantizeLinear") return ElementType::int64;
  for (const char* name : {"to", "dtype", "output_dtype"}) {
    if (node.op.find(name) != nullptr && node.op.integer(name) != 0)
      return static_cast<ElementType>(node.op.integer(name));
  }
  if (type == "ConstantOfShape") {
    const auto* value = std::get_if<Tensor>(node.op.find("value"));
    return value != nullptr ? value->element() : ElementType::float32;
  }
  if (type == "CastLike" || type == "DequantizeLinear") return of(1);
  if (type == "OneHot") return of(2);
  if (type == "Where") return either(1);
  return kBinary.contains(type) || type == "MatMul" || type == "Gemm" || type == "Conv" ? either(0)
                                                                                        : of(0);
}

class NoisyGraph {
 public:
  NoisyGraph(Graph& graph, std::span<const Origin> captured, int opset, Random& random)
      : graph_(graph), opset_(opset), random_(random) {
    for (const tensor::Value& value : graph.values) origins_.push_back(origin_of(value));
    for (std::size_t i = 0; i < captured.size(); ++i)
      origins_[index_of(graph.captures[i])] = captured[i];
  }

  void build() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      std::vector<Origin> operands;
      for (const ValueId id : node.inputs)
        operands.push_back(id == kAbsent ? Origin{.is_whole = true} : origins_[index_of(id)]);
      for_each_body(node.op, [&](tensor::Body& body) {
        auto copy = std::make_shared<Graph>(*body);
        NoisyGraph(*copy, std::span(operands).last(body->captures.size()), opset_, random_).build();
        body = std::move(copy);
      });
      add(std::move(node), operands);
    }
  }

 private:
  void add(Node node, std::span<const Origin> operands) {
    const std::string type = node.op.domain.empty() ? node.op.type : "";
    const Origin result = describe_results(node, type, operands);
    const bool narrows = !type.starts_with("Cast") || result.element == ElementType::float16;
    const bool rounds = result.varies && !result.is_whole && narrows &&
                        !kSelecting.contains(type) && !type.starts_with("Random") &&
                        bodies_of(node.op).empty();
    if (rounds && !kBinary.contains(type) && !kRoundingOnce.contains(type))
      shake_operand(node, operands);
    const ValueId id = node.outputs.empty() ? kAbsent : node.outputs[0];
    if (!rounds || id == kAbsent || noise_of(result.element) == 0) {
      graph_.nodes.push_back(std::move(node));
      return;
    }
    const bool may_be_fast = is_fast_convolution(node) && result.element == ElementType::float32;
    const ValueId exact = node.outputs[0] = graph_.add_value({});
    graph_.nodes.push_back(std::move(node));
    const ValueId noisy = may_be_fast ? blurred(exact) : scaled(exact, result.element);
    if (kRoundingAtOne.contains(type))
      emit("Add", {noisy, draws(exact, result.element, 0, kAbsoluteNoise)});
    graph_.nodes.back().outputs = {id};
    origins_[index_of(id)].has_noise = true;
  }

  // Returns the first.
  Origin describe_results(const Node& node, const std::string& type,
                          std::span<const Origin> operands) {
    Origin result{result_element(node, operands)};
    const bool is_selecting = kSelecting.contains(type);
    result.varies = type != "Shape" && type != "Size" &&
                    (!node.op.deterministic || std::ranges::any_of(operands, &Origin::varies));
    result.is_whole =
        kGivingWholes.contains(type) || ((is_selecting || kKeepingWholes.contains(type)) &&
                                         std::ranges::all_of(operands, &Origin::is_whole));
    result.has_noise = is_selecting && operands[0].has_noise;
    Origin first = result;
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kAbsent) continue;
      Origin own = result;
      if (i > 0 && type != "Split") own.element = ElementType::undefined;
      if (own.element == ElementType::undefined) own.element = graph_[node.outputs[i]].type.element;
      if (own.element != ElementType::undefined && !is_float(own.element)) own.is_whole = true;
      origins_[index_of(node.outputs[i])] = own;
      if (i == 0) first = own;
    }
    return first;
  }

  void shake_operand(Node& node, std::span<const Origin> operands) {
    if (operands.empty() || node.inputs[0] == kAbsent) return;
    const bool takes_second =
        graph_[node.inputs[0]].data && (node.op.type == "MatMul" || node.op.type == "Gemm");
    const std::size_t i = takes_second ? 1 : 0;
    if (!operands[i].has_noise && noise_of(operands[i].element) > 0)
      node.inputs[i] = scaled(node.inputs[i], operands[i].element);
  }

  [[nodiscard]] bool is_fast_convolution(const Node& node) const {
    // Sign came with opset 9.
    if (!node.op.is_opaque("Conv") || opset_ < 9) return false;
    const auto& filters = graph_[node.inputs[1]].data;
    return filters && filters->sizes().size() == 4 && filters->sizes()[1] > 1 &&
           filters->sizes()[3] > 1;
  }

  ValueId emit(const char* type, std::vector<ValueId> operands) {
    const ValueId result = graph_.add_value({});
    graph_.nodes.push_back(
        {.op = {.type = type}, .inputs = std::move(operands), .outputs = {result}});
    return result;
  }

  ValueId draws(ValueId like, ElementType element, double middle, double radius) {
    const auto code = [](ElementType type) { return tensor::Term(static_cast<int>(type)); };
    // The runtime draws no float16.
    const ElementType drawn = element == ElementType::float64 ? element : ElementType::float32;
    const ValueId result = emit("RandomUniformLike", {like});
    tensor::Op& op = graph_.nodes.back().op;
    op.set("dtype", code(drawn));
    op.set("low", tensor::real(middle - radius));
    op.set("high", tensor::real(middle + radius));
    op.set("seed", tensor::real(static_cast<double>(random_.between(1 << 16, 1 << 24))));
    if (opset_ >= kFixedNoiseOpset) draw_from_table(graph_, drawn);
    if (drawn == element) return result;
    const ValueId narrowed = emit("Cast", {result});
    graph_.nodes.back().op.set("to", code(element));
    return narrowed;
  }

  ValueId scaled(ValueId value, ElementType element) {
    return emit("Mul", {value, draws(value, element, 1, noise_of(element))});
  }

  // Exact zeros stay.
  ValueId blurred(ValueId value) {
    const ValueId largest = emit("GlobalMaxPool", {emit("Abs", {value})});
    const ValueId shares = emit(
        "Mul", {emit("Sign", {value}), draws(value, ElementType::float32, 0, kConvolutionNoise)});
    return emit("Add", {value, emit("Mul", {shares, largest})});
  }

  Graph& graph_;
  int opset_;
  Random& random_;
  // By value, but for those that are added.
  std::vector<Origin> origins_;
};

}  // namespace

Model with_noisy_nodes(Model model, Random& random) {
  const int opset = standard_opset(model).value_or(0);
  if (opset > 0) NoisyGraph(model.graph, {}, opset, random).build();
  return model;
}

}  // namespace onnxsat::verify
