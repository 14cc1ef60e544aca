#pragma once

// What a model holds that a written one cannot.

#include <onnx/onnx_pb.h>

#include <string>

namespace onnxsat::frontend::proto {

// Each names one such part, in words for the user, or is empty.
struct Losses {
  // Parts that may refer to any tensor by its name, which a rewritten model no longer has.
  std::string in_any_form;
  // Those too, and what ONNX's text syntax has no place for.
  std::string in_text;
};

Losses find_losses(const onnx::ModelProto& message);

}  // namespace onnxsat::frontend::proto
