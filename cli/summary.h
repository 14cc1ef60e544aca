#pragma once

// What `optimize` says when it is done.

#include <string>

#include "cli/console.h"
#include "optimizer/optimize.h"

namespace onnxsat::cli {

std::string summary_text(const optimizer::Optimization& optimization);
Json summary_json(const optimizer::Optimization& optimization);
Json fallbacks_json(const optimizer::Optimization& optimization);
// If the check was asked for, and could not run.
void warn_if_unchecked(const optimizer::Optimization& optimization, Console& console);

}  // namespace onnxsat::cli
