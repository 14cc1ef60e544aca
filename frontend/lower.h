#pragma once

// The way out: from the normal form to ONNX's spelling in some opset.

#include <span>
#include <string>

#include "tensor/graph.h"
#include "tensor/hard_limits.h"
#include "tensor/missing_kernel.h"

namespace onnxsat::frontend {

// Which operators may be written.
struct Dialect {
  // Of the standard domain. For lower(), 0 means that of the origin.
  int opset = 0;
  // Also ONNX Runtime's own, where the opset has no standard one.
  bool runtime_ops = false;
  // What the standard allows, but the target's runtime cannot run.
  std::span<const tensor::MissingKernel> missing_kernels;
  tensor::HardLimits limits;
};

// The dynamic dimensions of a graph's inputs and captures, which lower() can read at run time.
tensor::Terms readable_sizes(const tensor::Graph& graph);

// Whether lower() can write this node, in a graph with those readable sizes. Without hard
// limits, it is true of every opaque operator, and of all that normalize() makes of a model in that
// opset with the same missing kernels.
bool can_express(const tensor::Op& op, std::span<const tensor::TensorType> operands,
                 std::span<const tensor::Term> readable, const Dialect& dialect);

// Empty if it can.
std::string why_not_expressible(const tensor::Op& op, std::span<const tensor::TensorType> operands,
                                std::span<const tensor::Term> readable, const Dialect& dialect);

// Whether a new Reshape is written with a copy. Before opset 14 that is the only way to give a
// size of 0 where the operand has another.
bool reshape_needs_copy(const tensor::Shape& from, const tensor::Shape& to, int opset);

// A graph in normal form as a model in ONNX's spelling. Only the opsets (in which the opaque nodes
// are spelled), the IR version, the extras and the inputs' declarations of `origin` are read.
// Throws Error, naming the operator, if the dialect cannot express a node.
tensor::Model lower(const tensor::Graph& graph, const tensor::Model& origin,
                    const Dialect& dialect = {});

}  // namespace onnxsat::frontend
