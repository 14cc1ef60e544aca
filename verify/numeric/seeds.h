#pragma once

// Random operators, in ONNX's spelling.

#include <vector>

#include "tensor/graph.h"

namespace onnxsat::verify {

// Makes each random node draw what its counterpart in the other model draws. Where it can, it reads
// a table of draws instead. The others get a seed, which fixes only the first run of a session.
void share_seeds(tensor::Model& before, tensor::Model& after);
bool draws_random_numbers(const tensor::Graph& graph);
// Makes the graph's last node, which is random and has a seed, read a table of draws.
void draw_from_table(tensor::Graph& graph, tensor::ElementType element);

// By output: whether a function or an unknown operator leads to it that may be random. Those cannot
// be seeded.
std::vector<bool> unseeded_outputs(const tensor::Graph& graph);

}  // namespace onnxsat::verify
