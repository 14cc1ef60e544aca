#pragma once

// Looking at the tensors inside two models, in ONNX's spelling.

#include <optional>
#include <string>
#include <vector>

#include "runtime/session.h"

namespace onnxsat::verify {

// Gives both models further outputs, under equal names: the tensors from which both select, or
// which both compare. They tell the models apart where nothing is ever selected.
void expose_selected_tensors(tensor::Model& before, tensor::Model& after);

struct InnerDifference {
  std::string name;
  // "'h' (from Conv), which differs by 0.5".
  std::string text;
};
// The first tensor on the way to `output` that has the same name in both models, and differs by
// more than `share` of its scale.
std::optional<InnerDifference> first_difference(const tensor::Model& before,
                                                const tensor::Model& after, std::size_t output,
                                                const runtime::NamedTensors& inputs, double share);

}  // namespace onnxsat::verify
