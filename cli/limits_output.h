#pragma once

// What is said about hard limits.

#include <string>

#include "cli/console.h"
#include "optimizer/obstacles.h"
#include "optimizer/optimize.h"

namespace onnxsat::cli {

// A status, the message, and the nodes in the way.
Json refusal_json(const optimizer::BeyondLimits& refusal);

// For the summary: that the result keeps to the limits, and at what price. Empty without limits.
std::string limits_line(const optimizer::Optimization& optimization);

}  // namespace onnxsat::cli
