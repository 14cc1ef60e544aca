#pragma once

#include <functional>

#include "audit/judge.h"

namespace onnxsat::audit {

// The least probe that a few runs of the tool find to have this fault's kind, or the least so far
// when the time runs out.
Probe shrink(Probe probe, const Fault& fault, Judge& judge, const std::function<bool()>& has_time);

}  // namespace onnxsat::audit
