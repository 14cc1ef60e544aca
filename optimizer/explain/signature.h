#pragma once

// Hashes by which nodes of different graphs are recognized as alike.

#include <cstdint>

#include "tensor/graph.h"

namespace onnxsat::optimizer {

inline std::uint64_t mix(std::uint64_t hash, std::uint64_t more) {
  hash = (hash ^ (hash >> 29)) * 0xBF58476D1CE4E5B9 + more + 1;
  return (hash ^ (hash >> 32)) * 0x9E3779B97F4A7C15;
}

inline std::uint64_t hash_of(const tensor::TensorType& type) {
  auto hash = static_cast<std::uint64_t>(type.element);
  if (!type.shape) return hash;
  for (const tensor::Term size : *type.shape) hash = mix(hash, size.hash());
  return hash;
}

// Equal for one operator with the same attributes and the same type of result.
inline std::uint64_t signature(const tensor::Op& op, const tensor::TensorType& result) {
  return mix(op.hash(), hash_of(result));
}

// The same, with the types of the operands too.
inline std::uint64_t signature(const tensor::Graph& graph, const tensor::Node& node) {
  std::uint64_t hash = node.op.hash();
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const tensor::ValueId value : *values)
      hash = mix(hash, value == tensor::kAbsent ? 0 : hash_of(graph[value].type));
  }
  return hash;
}

}  // namespace onnxsat::optimizer
