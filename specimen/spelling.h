#pragma once

#include <cstdint>

#include "tensor/graph.h"

namespace onnxsat::specimen {

struct Spelling {
  int opset = 18;
  // Decides where defaults are left out, axes count from the end, and a Reshape infers a size.
  // With 0, that is nowhere.
  std::uint64_t seed = 0;
  // Otherwise Slices may join to a Split, and a Reshape be a Flatten, a Squeeze or an Unsqueeze.
  bool node_for_node = true;
};

// A specimen's graph as a model. Throws Error if the opset cannot express it.
tensor::Model spell(tensor::Graph graph, const Spelling& spelling);

}  // namespace onnxsat::specimen
