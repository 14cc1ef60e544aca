#pragma once

#include <vector>

#include "cost/model/kernel.h"
#include "cost/selection/select.h"

namespace onnxsat::cost {

// By value: the kernels that can compute it, which are its allowed ways and the fusions that end in
// one. Of fused kernels that would run alike, only a few are kept.
std::vector<std::vector<Kernel>> find_kernels(const Workload& workload,
                                              const SelectOptions& options);

bool is_original(const Kernel& kernel, const Workload& workload);

// By value: the other values that read it in the input model, and that have no way to do without
// it. A root has kNoValue among them.
std::vector<std::vector<std::uint32_t>> lasting_readers(const Workload& workload);
// Whether the runtime would not fuse this, because such a reader needs one of its inner values.
bool hides_a_read_value(const Kernel& kernel,
                        const std::vector<std::vector<std::uint32_t>>& readers);

}  // namespace onnxsat::cost
