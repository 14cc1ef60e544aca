#pragma once

#include "audit/judge.h"

namespace onnxsat::audit {

// The least probe that a few runs of the tool find to have this fault's kind.
Probe shrink(Probe probe, const Fault& fault, Judge& judge);

}  // namespace onnxsat::audit
