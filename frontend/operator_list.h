#pragma once

// Lists of operators, as users write them. Everything here throws Error.

#include <string>
#include <string_view>

#include "tensor/hard_limits.h"

namespace onnxsat::frontend {

// A name as HardLimits has it. In ONNX's own domains, it must be an operator of some opset.
std::string listed_operator(std::string_view name);

// One name a line; a comment starts with #.
tensor::HardLimits::Operators read_operator_list(const std::string& path);

}  // namespace onnxsat::frontend
