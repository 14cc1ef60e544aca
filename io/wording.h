#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace onnxsat::io {

// The text as valid UTF-8 on one line, with control characters and stray bytes as escapes.
// Every name that comes from a file goes through this before it reaches a terminal.
std::string printable(std::string_view text);

// "; did you mean 'x'?" for the nearest of the known names, or nothing if none is near.
std::string did_you_mean(std::string_view typed, std::span<const std::string> known);

// "1.3 MB".
std::string byte_size(std::int64_t bytes);

}  // namespace onnxsat::io
