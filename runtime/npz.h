#pragma once

// NumPy's .npz archives. Everything here throws Error.

#include <string>
#include <string_view>

#include "runtime/session.h"

namespace onnxsat::runtime {

// Also reads a lone .npy, as "arr_0": numpy.savez calls its first unnamed array so.
NamedTensors read_npz(const std::string& path);
// `name` is for messages.
NamedTensors parse_npz(std::string_view bytes, const std::string& name);
std::string to_npz(const NamedTensors& tensors, const std::string& name);
void write_npz(const NamedTensors& tensors, const std::string& path);

}  // namespace onnxsat::runtime
