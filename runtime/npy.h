#pragma once

// One array in NumPy's .npy format. Both throw an Error that names no place.

#include <string>
#include <string_view>

#include "tensor/tensor.h"

namespace onnxsat::runtime {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

tensor::Tensor parse_npy(std::string bytes);
std::string to_npy(const tensor::Tensor& data);

}  // namespace onnxsat::runtime
