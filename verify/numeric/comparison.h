#pragma once

// The second step of a check: runs the second model on the trials, and judges its results.

#include <functional>

#include "verify/numeric/reference.h"

namespace onnxsat::verify {

// The progress that it reports.
constexpr int kRunningSecond = -1;
constexpr int kExplaining = -2;

// `so_far` gets the result that would stand if the check ended there, after each trial that agrees.
CheckResult compare_with_reference(const Subjects& subjects, const Reference& reference,
                                   const CheckOptions& options,
                                   const runtime::Supervisor& supervisor, CheckResult result,
                                   const std::function<void(const CheckResult&)>& so_far);

}  // namespace onnxsat::verify
