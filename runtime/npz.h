#pragma once

// NumPy's .npz archives. Everything here throws Error.

#include <string>
#include <string_view>

#include "runtime/session.h"

namespace onnxsat::runtime {

NamedTensors read_npz(const std::string& path);
// `name` is for messages.
NamedTensors parse_npz(std::string_view bytes, const std::string& name);
void write_npz(const NamedTensors& tensors, const std::string& path);

}  // namespace onnxsat::runtime
