#pragma once

// Editing the bodies of a node, which are immutable and share one list of captures.

#include <vector>

#include "tensor/bodies.h"

namespace onnxsat::frontend {

// In the order of bodies_of().
void set_bodies(tensor::Op& op, std::vector<tensor::Graph> bodies);

// Drops the captures that no body reads, either as data or for a size that an attribute needs.
void drop_unused_captures(tensor::Node& node, std::vector<tensor::Graph>& bodies);

// Stores a large constant that several graphs hold only once, in the main graph.
void share_constants_with_bodies(tensor::Graph& graph);

struct TensorHash {
  std::size_t operator()(const tensor::Tensor& data) const { return data.hash(); }
};

// By value: whether it has data that no caller can override.
std::vector<bool> stored_values(const tensor::Graph& graph);

}  // namespace onnxsat::frontend
