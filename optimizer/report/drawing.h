#pragma once

#include <span>
#include <string>

#include "optimizer/explain/regions.h"

namespace onnxsat::optimizer {

// One side of a region as SVG, flowing downwards. `tone` is its class in the page's style sheet.
std::string draw_region(std::span<const Box> boxes, std::string_view tone);
// The same with a caption, or a line of text if it is empty or too large.
std::string region_figure(std::span<const Box> boxes, std::string_view tone);

}  // namespace onnxsat::optimizer
