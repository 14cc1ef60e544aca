#pragma once

#include <climits>
#include <string>

#include "tensor/type.h"

namespace onnxsat::tensor {

// A standard operator, in ONNX's spelling, that a runtime cannot run on data of some type.
struct MissingKernel {
  std::string type;
  ElementType element = ElementType::undefined;
  // From this opset on, the runtime has it.
  int before_opset = INT_MAX;
};

}  // namespace onnxsat::tensor
