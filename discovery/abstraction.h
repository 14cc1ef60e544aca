#pragma once

#include <optional>

#include "discovery/harvest.h"
#include "discovery/pattern.h"

namespace onnxsat::discovery {

// The region with a symbol for each of its numbers. Two sizes are the same symbol only where the
// region's nodes need that. Nothing if its sizes are related in a way that symbols cannot say.
std::optional<Pattern> abstract(const Survey& survey, const Region& region);

}  // namespace onnxsat::discovery
