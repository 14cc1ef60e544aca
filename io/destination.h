#pragma once

// What a path stands for when it is written to.

#include <optional>
#include <string>

namespace onnxsat::io {

// The same for all spellings of one directory entry. A link is not its target: writing replaces it.
std::string entry_path(const std::string& path);

// The descriptor of this process that the path leads to, as /dev/stdout does to 1.
std::optional<int> descriptor_at(const std::string& path);

// Whether it is a pipe, a device or some process's descriptor, or a link to one. Those are written
// in place, and never replaced.
bool is_stream(const std::string& path);

}  // namespace onnxsat::io
