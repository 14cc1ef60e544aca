#pragma once

#include <span>
#include <string>
#include <string_view>

#include "discovery/discover.h"

namespace onnxsat::discovery {

// Stands near the top of each file that rule_file() gives.
constexpr std::string_view kRuleFileMark = "# Found and proved by onnxsat discover.";

// Each rule under its equation and its saving. `target` is the name of the profile that priced it.
std::string rule_file(std::span<const Finding> findings, const std::string& target);

}  // namespace onnxsat::discovery
