#pragma once

// What `optimize` says when it is done.

#include <string>

#include "cli/console.h"
#include "optimizer/optimize.h"
#include "verify/numeric/check.h"

namespace onnxsat::cli {

std::string summary_text(const optimizer::Optimization& optimization,
                         const verify::CheckResult& check);
Json summary_json(const optimizer::Optimization& optimization, const verify::CheckResult& check);

}  // namespace onnxsat::cli
