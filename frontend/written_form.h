#pragma once

// A model in ONNX's spelling against hard limits, with the nodes that only its file will have.

#include <string>
#include <vector>

#include "tensor/graph.h"
#include "tensor/hard_limits.h"

namespace onnxsat::frontend {

// The file has an Identity for an output that is an input or another output too. If the limits
// forbid that, this adds another operator that copies, in bodies too.
void replace_implied_identities(tensor::Graph& graph, const tensor::HardLimits& limits);

struct Breach {
  // The name of the node, or of its result.
  std::string node;
  std::string type;
  // Else its operator is not allowed.
  bool is_of_rank = false;
};

// Of the graph and its bodies. A value whose rank the graph does not hold is not judged.
std::vector<Breach> breaches_of(const tensor::Graph& graph, const tensor::HardLimits& limits);

}  // namespace onnxsat::frontend
