#pragma once

// What a graph, in ONNX's spelling, shows of the values that its inputs should have.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::verify {

struct InputUse {
  bool is_index = false;
  // The least known size of what it indexes.
  std::optional<std::int64_t> index_bound;
  // The constants that it is compared with, in order of first use.
  std::vector<double> compared_with;
  // Its values decide sizes, as a speaking rate does. A wild guess could take hours to run.
  bool steers_sizes = false;
};

// In the order of the graph's inputs.
std::vector<InputUse> find_input_uses(const tensor::Graph& graph);

}  // namespace onnxsat::verify
