#include "verify/numeric/noise.h"

#include <cstring>

namespace onnxsat::verify {
namespace {

using tensor::ElementType;
using tensor::Graph;
using tensor::kAbsent;
using tensor::Model;
using tensor::Node;
using tensor::Tensor;
using tensor::ValueId;

constexpr int kNoiseSteps = 64;

// Neighbouring floats of one sign have neighbouring bit patterns. A number whose low bits are all 0
// is round or infinite; one whose exponent is near the top could become infinite.
template <typename Bits>
void shake(std::string& bytes, int low_bits, int exponent_bits, int steps, Random& random) {
  constexpr int kWidth = 8 * sizeof(Bits);
  for (std::size_t i = 0; i < bytes.size(); i += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, &bytes[i], sizeof bits);
    const std::uint64_t top = (1ULL << exponent_bits) - 1;
    const std::uint64_t exponent = (std::uint64_t{bits} >> (kWidth - 1 - exponent_bits)) & top;
    if ((bits & ((1ULL << low_bits) - 1)) == 0 || exponent == 0 || exponent >= top - 1) continue;
    const std::uint64_t draw = random.next();
    const std::uint64_t distance = 1 + (((draw >> 32) * steps) >> 32);
    bits = static_cast<Bits>((draw & 1) != 0 ? bits + distance : bits - distance);
    std::memcpy(&bytes[i], &bits, sizeof bits);
  }
}

}  // namespace

Tensor with_noise(const Tensor& data, Random& random) {
  if (!is_float(data.element())) return data;
  std::string bytes(data.bytes());
  switch (data.element()) {
    case ElementType::float64:
      shake<std::uint64_t>(bytes, 40, 11, kNoiseSteps, random);
      break;
    case ElementType::float32:
      shake<std::uint32_t>(bytes, 12, 8, kNoiseSteps, random);
      break;
    case ElementType::float16:
      shake<std::uint16_t>(bytes, 3, 5, 1, random);
      break;
    default:
      shake<std::uint16_t>(bytes, 2, 8, 1, random);
  }
  return Tensor::from_bytes(data.element(), data.sizes(), std::move(bytes));
}

Model with_noisy_weights(Model model, Random& random) {
  Graph& graph = model.graph;
  // A single number or a Resize's scales may decide a shape.
  std::vector<bool> is_weight(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.op.is_opaque("Resize") || node.op.is_opaque("Upsample")) continue;
    for (const ValueId id : node.inputs) {
      const auto* data = id != kAbsent && graph[id].data ? &*graph[id].data : nullptr;
      if (data != nullptr && (data->count() > 1 || node.op.is_opaque("DequantizeLinear"))) {
        is_weight[index_of(id)] = true;
      }
    }
  }
  for (std::size_t i = 0; i < is_weight.size(); ++i) {
    auto& data = graph.values[i].data;
    if (is_weight[i] && data) data = with_noise(*data, random);
  }
  return model;
}

}  // namespace onnxsat::verify
