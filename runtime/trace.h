#pragma once

#include <string_view>
#include <vector>

#include "runtime/session.h"

namespace onnxsat::runtime {

// The node times in the JSON that ONNX Runtime's profiler writes, without the first runs.
std::vector<NodeTime> parse_trace(std::string_view json, int skipped_runs);

}  // namespace onnxsat::runtime
