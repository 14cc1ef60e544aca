#pragma once

#include "optimizer/optimize.h"

namespace onnxsat::optimizer {

// Makes the output the candidate with the lowest modelled peak, which the search only approximates.
void choose_lowest_peak(Optimization& optimization);

}  // namespace onnxsat::optimizer
