#pragma once

// The types of a model's inner tensors, written as `value_info` for the tools that read it next.

#include <functional>
#include <optional>
#include <string>

#include "tensor/graph.h"

namespace onnxsat::frontend {

// Does work that may crash, as ONNX's inference does on some odd models. Nothing if it did.
using Shield = std::function<std::optional<std::string>(const std::function<std::string()>& work)>;

// The same model in ONNX's spelling, which now declares what is certain of its inner tensors, in
// bodies too. `assumed` is as in NormalizeOptions. Nothing if ONNX's inference accepts none of it.
std::optional<tensor::Model> with_value_info(const tensor::Model& model,
                                             const tensor::Terms& assumed, const Shield& shield);

}  // namespace onnxsat::frontend
