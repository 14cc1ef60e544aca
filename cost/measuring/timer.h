#pragma once

#include <memory>
#include <string>

#include "cost/target/target.h"

namespace onnxsat::cost {

// For Context::timer: times kernels with the context's runner, and keeps the times in
// `cache_folder`, or in the user's cache if that is empty. Throws Error if that cannot be written.
std::shared_ptr<KernelTimer> open_timer(const Context& context,
                                        const std::string& cache_folder = "");

}  // namespace onnxsat::cost
