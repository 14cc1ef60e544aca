#include "exporter/operators.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "exporter/refusal.h"
#include "frontend/schema.h"

namespace onnxsat::exporter {

Translation translation_of(const tensor::Operator& definition) {
  static const std::map<std::string, Translation> kRespelled = {
      {"AveragePool", {"AveragePool", "_read_pool", "_pool", true}},
      {"Clip", {"Clip", "_read_clip", "_clip", false, true}},
      {"Expand", {"Expand", "", "_expand", false, true}},
      {"MaxPool", {"MaxPool", "_read_pool", "_pool", true}},
      {"Pad", {"Pad", "_read_pad", "_pad", false, true}},
      {"Reshape", {"Reshape", "", "_reshape", false, true}},
      {"Slice", {"Slice", "_read_slice", "_slice", false, true}},
      {"Table", {"", "", "_table"}},
      {"Tile", {"Tile", "_read_tile", "_tile", false, true}},
      {"Upsample", {"Resize", "_read_upsample", "_upsample", false, true}},
  };
  // Those with attributes that mean in ONNX just what they do in a rule.
  static const std::set<std::string> kAlike = {"BatchNormalization",
                                               "Cast",
                                               "Concat",
                                               "Conv",
                                               "ConvTranspose",
                                               "DepthToSpace",
                                               "Gather",
                                               "GatherElements",
                                               "Gemm",
                                               "InstanceNormalization",
                                               "LRN",
                                               "LayerNormalization",
                                               "RMSNormalization",
                                               "SpaceToDepth",
                                               "Transpose"};
  const std::string& name = definition.name;
  if (const auto found = kRespelled.find(name); found != kRespelled.end()) return found->second;
  if (definition.in_class("Reduce")) return {name, "_read_reduction", "_reduce", true, true};
  if (frontend::since_version(name, frontend::newest_opset()) == 0)
    throw Refusal(fmt::format("{} is no standard ONNX operator", name));
  const bool is_plain = definition.traits.elementwise && definition.in_class("Unary");
  if (definition.attributes.empty() || is_plain || definition.in_class("Soft") ||
      kAlike.contains(name))
    return {name};
  throw Refusal(
      fmt::format("a rule's {} has other attributes than ONNX's, and export does not "
                  "translate them",
                  name));
}

}  // namespace onnxsat::exporter
