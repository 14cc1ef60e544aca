#pragma once

#include <cstdint>
#include <string_view>

namespace onnxsat::io {

// XXH3: the same on every machine and in every release, so it may be stored.
std::uint64_t stable_hash(std::string_view bytes, std::uint64_t seed = 0);

}  // namespace onnxsat::io
