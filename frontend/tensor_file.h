#pragma once

#include <string>
#include <utility>

#include "tensor/tensor.h"

namespace onnxsat::frontend {

// A TensorProto in a file of its own, as in ONNX's test data, and its name. Throws Error.
std::pair<std::string, tensor::Tensor> read_tensor(const std::string& path);

}  // namespace onnxsat::frontend
