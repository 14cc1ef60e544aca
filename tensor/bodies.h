#pragma once

#include <variant>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::tensor {

// Calls `visit` with each Body of an Op, which it may replace unless the Op is const.
template <typename Operation, typename Visit>
void for_each_body(Operation& op, const Visit& visit) {
  for (auto& attribute : op.attributes) {
    if (auto* body = std::get_if<Body>(&attribute.value)) visit(*body);
    if (auto* bodies = std::get_if<std::vector<Body>>(&attribute.value)) {
      for (auto& body : *bodies) visit(body);
    }
  }
}

}  // namespace onnxsat::tensor
