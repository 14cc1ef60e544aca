#pragma once

#include "specimen/drawing.h"

namespace onnxsat::audit {

// At random: gives a graph neighbours before and after it, shares or exposes an inner value, and
// makes a constant all 0 or all 1. Throws Error if a neighbour does not fit.
void surround(tensor::Graph& graph, specimen::Random& random);

}  // namespace onnxsat::audit
