#pragma once

#include <span>
#include <string>

#include "discovery/discover.h"

namespace onnxsat::discovery {

// Each rule under its equation and its saving. `target` is the name of the profile that priced it.
std::string rule_file(std::span<const Finding> findings, const std::string& target);

}  // namespace onnxsat::discovery
