#pragma once

#include <string>
#include <vector>

#include "rules/language/rule.h"

namespace onnxsat::cli {

// For --only: keeps the rules that are named, or whose group is; without names, all. Throws Error
// for a name that is not known.
void keep_only(const std::vector<std::string>& names, std::vector<rules::Rule>& rules);

}  // namespace onnxsat::cli
