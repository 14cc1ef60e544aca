#pragma once

// The sizes that depend on data, such as the number of detections, in a graph in normal form.

#include <cstdint>
#include <map>
#include <string>

#include "runtime/session.h"

namespace onnxsat::cost {

// Whether there are any of which nothing is known or likely.
bool has_sizes_to_observe(const tensor::Graph& graph);

// What those that are not `known` are in one run, by symbol. Empty if there are none, or if it
// cannot run. `origin` is as for frontend::lower.
std::map<std::string, std::int64_t> observe_sizes(
    const tensor::Graph& graph, const tensor::Model& origin, const runtime::NamedTensors& inputs,
    const std::map<std::string, std::int64_t>& known = {});

}  // namespace onnxsat::cost
