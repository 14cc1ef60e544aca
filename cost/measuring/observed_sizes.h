#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "runtime/session.h"

namespace onnxsat::cost {

// The sizes that depend on data, such as the number of detections, by symbol: what they are in one
// run of a graph in normal form. Empty if there are none, or if it cannot run. `origin` is as for
// frontend::lower.
std::map<std::string, std::int64_t> observe_sizes(const tensor::Graph& graph,
                                                  const tensor::Model& origin,
                                                  const runtime::NamedTensors& inputs);

}  // namespace onnxsat::cost
