#pragma once

#include <cstdint>

#include "discovery/pattern.h"

namespace onnxsat::discovery {

// The core of a rewrite: without a last operator that both sides share, with a leaf for each inner
// value whose making does not matter, and without the cells and unknowns that are then unused.
// Regions that only surround the same rewrite differently come to the same one.
Rewrite shrink(const Rewrite& rewrite, std::uint64_t seed);

}  // namespace onnxsat::discovery
