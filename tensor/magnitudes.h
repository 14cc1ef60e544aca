#pragma once

#include "tensor/tensor.h"

namespace onnxsat::tensor {

// What one pass over a float tensor tells of its elements.
struct Magnitudes {
  // NaN if an element is.
  double largest = 0;
  // Of those that are not 0; 0 if there are none.
  double least = 0;
  bool has_zero = false;
  // By their sign bits.
  bool has_negative = false;
  bool has_positive = false;
};

Magnitudes magnitudes_of(const Tensor& floats);

}  // namespace onnxsat::tensor
