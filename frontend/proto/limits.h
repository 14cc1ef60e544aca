#pragma once

// What a model may hold. docs/models.md states these.

#include <cstdint>
#include <string>

#include "io/error.h"

namespace onnxsat::frontend::proto {

// With those of bodies, and of local functions once for each call.
constexpr std::int64_t kMaxNodes = 10'000'000;
// Of bodies in bodies, and of functions that call functions.
constexpr int kMaxNesting = 32;
constexpr int kMaxRank = 64;
constexpr std::int64_t kMaxTensorBytes = std::int64_t{1} << 40;
// Protobuf's own limit.
constexpr std::size_t kMaxMessageBytes = INT32_MAX;

inline Error too_deep() {
  return {"", "it is nested deeper than the limit of " + std::to_string(kMaxNesting) + " levels"};
}

}  // namespace onnxsat::frontend::proto
