#pragma once

// The report's charts, as SVG that the page's style sheet colours.

#include <string>

#include "optimizer/compare/comparison.h"

namespace onnxsat::optimizer {

// Two bars for each of the dearest operators.
std::string time_chart(const cost::Estimate& before, const cost::Estimate& after);

// E-nodes and e-classes after each iteration, from `loaded` of each.
std::string growth_chart(const egraph::RunReport& report, std::size_t loaded);

// A dot for each pipeline, a row for each policy, and lines for the input and for saturation.
std::string spread_chart(const Comparison& comparison);

}  // namespace onnxsat::optimizer
