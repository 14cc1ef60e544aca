#pragma once

// What it takes for two models to be compared at all.

#include "tensor/graph.h"

namespace onnxsat::verify {

// Gives `after`, as read, the inputs of `before` by name, and puts its outputs in the same order if
// their names allow. The second may name its dimensions otherwise, and may fix those that
// `assumptions` fix. Throws Error if the inputs do not pair up.
void pair_interfaces(tensor::Model& before, tensor::Model& after,
                     std::span<const std::string> assumptions);

tensor::Terms input_symbols(const tensor::Graph& graph);

// The sizes that opaque nodes make are numbered in each graph alone, so one graph's get new names.
void rename_own_sizes(tensor::Graph& graph);
bool is_second_models_size(tensor::Term symbol);

// An opaque operator means the same in both models only if they import the same version of it and,
// since it may be a local function, define the same functions. This marks the others in one graph.
void part_opaque_nodes(tensor::Graph& graph, const tensor::Model& own, const tensor::Model& other);

}  // namespace onnxsat::verify
