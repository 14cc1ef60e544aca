#pragma once

// What the user vouches for about the sizes of a model's inputs: `optimize --assume`.

#include <map>
#include <span>
#include <string>

#include "runtime/session.h"
#include "tensor/graph.h"

namespace onnxsat::verify {

// Conditions over the sizes of frontend::separate_axes(). Each text is a condition as `prove` reads
// it, or a list of names. Using a name says that all the axes which have it are equal; one axis
// alone is "input.axis". Throws Error.
tensor::Terms read_assumptions(const tensor::Graph& graph, std::span<const std::string> texts);

// Whether no condition is false for these inputs, the defaults of the others, and then these sizes
// by name.
bool meets(const tensor::Terms& assumed, const tensor::Graph& graph,
           const runtime::NamedTensors& inputs,
           const std::map<std::string, std::int64_t>& sizes = {});

// Moves sizes, by name, to nearby ones that meet the conditions, as far as it finds any.
void fit_sizes(const tensor::Terms& assumed, std::map<std::string, std::int64_t>& sizes);

}  // namespace onnxsat::verify
