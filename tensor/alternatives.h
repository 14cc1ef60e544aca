#pragma once

#include <cstdint>
#include <vector>

#include "tensor/op.h"

namespace onnxsat::tensor {

// A saturated e-graph as plain data: each value with all the ways to compute it. It may have
// cycles.
struct Alternatives {
  struct Way {
    // Null for a graph input, a constant, and one output of a tuple (whose operand is the tuple).
    // An opaque operator with several outputs computes a tuple.
    const Op* op = nullptr;
    // Positions in `values`, or kNoOperand for an optional input that is left out.
    std::vector<std::uint32_t> operands;
    // Which output, if this takes one from a tuple.
    int output = -1;
    // Whether the input model computes the value this way. These ways alone cover the roots without
    // a cycle, and a value has at most one.
    bool original = false;
  };

  struct Value {
    TensorType type;
    // For a tuple, its outputs' types; else empty.
    std::vector<TensorType> parts;
    // A constant has one way, without operands, and costs nothing but its bytes in the file.
    bool constant = false;
    std::int64_t stored_bytes = 0;
    // If it is a constant and its elements are known to be all the same.
    std::optional<Scalar> uniform;
    std::vector<Way> ways;
  };

  static constexpr std::uint32_t kNoOperand = UINT32_MAX;

  std::vector<Value> values;
  // The graph's outputs.
  std::vector<std::uint32_t> roots;
};

// By value: which way was chosen, or -1 if the value is not needed.
using Choices = std::vector<int>;

}  // namespace onnxsat::tensor
