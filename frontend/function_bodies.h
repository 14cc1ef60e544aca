#pragma once

// What a node means where a function says so: a local function of the model, or the body by which
// ONNX defines one of its operators. Nothing here throws.

#include <memory>
#include <optional>
#include <span>

#include "tensor/graph.h"

namespace onnxsat::frontend {

struct FunctionBody {
  // In ONNX's spelling, with the node's attributes filled in. It has an input for each operand that
  // is present, and an output for each of the node's.
  tensor::Graph graph;
  // Of the standard domain.
  int opset = 0;
  // False if the call says more than opaque nodes would, or the model's opsets do not suit them.
  bool may_hold_opaque_nodes = false;
};

class FunctionBodies {
 public:
  explicit FunctionBodies(const tensor::Model& model);
  FunctionBodies(const FunctionBodies&) = delete;
  FunctionBodies& operator=(const FunctionBodies&) = delete;
  ~FunctionBodies();

  // For a node as read. An operand that is left out has no type. Nothing if there is no function,
  // or it does not suit the node. ONNX leaves it to the runtime whether a local function replaces
  // an operator of the same name; as in ONNX Runtime, it does not.
  [[nodiscard]] std::optional<FunctionBody> body_of(const tensor::Node& node,
                                                    std::span<const tensor::TensorType> operands,
                                                    int opset);
  // Whether one of the model's own functions has the operator's name.
  [[nodiscard]] bool is_local(const tensor::Op& op);

 private:
  struct Library;

  const tensor::Model& model_;
  // Read on first use.
  std::unique_ptr<Library> library_;
};

}  // namespace onnxsat::frontend
