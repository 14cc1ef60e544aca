#pragma once

#include "verify/model/correspondence.h"
#include "verify/model/matcher.h"

namespace onnxsat::verify {

// The reason of a value that is not what the first model's value of that name is.
constexpr std::string_view kRunsDiffer = "the runs differ on it";

// The regions and the counts of nodes, without those of bodies.
GraphProof changed_regions(const Correspondence& known);

}  // namespace onnxsat::verify
