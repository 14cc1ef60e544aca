#pragma once

#include <span>
#include <variant>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::tensor {

inline std::span<const Body> bodies_in(const Attribute& attribute) {
  if (const auto* body = std::get_if<Body>(&attribute.value)) return {body, 1};
  if (const auto* list = std::get_if<std::vector<Body>>(&attribute.value)) return *list;
  return {};
}

// In the order of the attributes.
inline std::vector<Body> bodies_of(const Op& op) {
  std::vector<Body> bodies;
  for (const Attribute& attribute : op.attributes) bodies.append_range(bodies_in(attribute));
  return bodies;
}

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
