#pragma once

// How `cost` and `optimize` say where a model's nodes run.

#include <string>

#include "cli/console.h"
#include "optimizer/optimize.h"

namespace onnxsat::cli {

// "modelled cost (ort-cpu)".
std::string cost_label(const cost::Context& context);
// The node's name, or else its result's.
std::string node_name(const tensor::Graph& graph, std::size_t position);
// Empty if all nodes run on one device, without transfers.
std::string placement_line(const optimizer::Figures& figures);
Json placement_json(const optimizer::Figures& figures);

}  // namespace onnxsat::cli
