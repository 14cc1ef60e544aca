#pragma once

#include <functional>
#include <memory>
#include <string>

#include "cost/target/target.h"
#include "io/error.h"

namespace onnxsat::cost {

// For Context::timer: times kernels with the context's runner, and keeps the times in
// `cache_folder`, or in the user's cache if that is empty. Throws Error if that cannot be written.
// `on_refusal` is told why, the first time that the runner cannot run a kernel.
std::shared_ptr<KernelTimer> open_timer(const Context& context,
                                        const std::string& cache_folder = "",
                                        std::function<void(const Error&)> on_refusal = {});

}  // namespace onnxsat::cost
