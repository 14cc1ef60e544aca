#pragma once

#include "verify/model/correspondence.h"
#include "verify/model/matcher.h"

namespace onnxsat::verify {

// The regions and the counts of nodes, without those of bodies.
GraphProof changed_regions(const Correspondence& known);

}  // namespace onnxsat::verify
