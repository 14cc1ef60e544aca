#pragma once

// Computes a graph as a machine does: each node by ONNX Runtime's float32 kernel, with its result
// rounded to its own type. A whole float16 model would not do, since the runtime then keeps float32
// between nodes, which a GPU does not.

#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/session.h"

namespace onnxsat::verify {

class Machine {
 public:
  // Every value of a graph without symbols, by id. Nothing if a node cannot be computed.
  std::optional<std::vector<tensor::Tensor>> run(const tensor::Graph& graph,
                                                 const std::vector<tensor::Tensor>& inputs);

 private:
  struct Kernel {
    tensor::Op op;
    std::vector<tensor::TensorType> operands;
    // Without one, the node is computed from its definition.
    std::optional<runtime::Session> session;
    // The result of a node without operands.
    std::optional<tensor::Tensor> table;
  };

  Kernel& kernel_for(const tensor::Graph& graph, const tensor::Node& node);

  std::unordered_multimap<std::uint64_t, Kernel> kernels_;
};

}  // namespace onnxsat::verify
