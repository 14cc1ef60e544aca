#pragma once

// How far one result is from another.

#include <cstdint>
#include <span>
#include <string>

#include "tensor/tensor.h"

namespace onnxsat::verify {

struct Difference {
  // If not empty, no tolerance helps: "has the type float[3] rather than float[2]".
  std::string mismatch;
  // Over the elements that are finite in both.
  double largest = 0;
  // The same over those that differ by more than the floor for their type; 0 if none does.
  double largest_above_floor = 0;
  // What the floor allows an ordinary element: nothing, unless it is a float.
  double floor = 0;
  // The largest magnitude in the expected result, masks of huge numbers aside.
  double scale = 0;
  // How many elements differ by more than the floor, and how many there are.
  std::int64_t differing = 0;
  std::int64_t count = 0;
  bool is_float = false;
  // Whether the expected result has elements, but none that is finite.
  bool is_void = false;

  [[nodiscard]] bool within_floor() const { return mismatch.empty() && differing == 0; }
};

// A result is the tensors that it holds. With `only_finite`, elements that are expected to be NaN
// or infinite may be anything.
Difference difference(std::span<const tensor::Tensor> expected,
                      std::span<const tensor::Tensor> actual, bool only_finite);

}  // namespace onnxsat::verify
