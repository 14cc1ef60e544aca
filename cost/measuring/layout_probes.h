#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "runtime/runner.h"

namespace onnxsat::cost {

// The names under `let` in ort-cpu.json that vary between ONNX Runtime's releases and processors,
// read from the graphs that it makes of some probes. None for another runtime.
std::map<std::string, std::int64_t> probe_layouts(runtime::Runner& runner);

}  // namespace onnxsat::cost
