#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "cost/model/kernel.h"

namespace onnxsat::cost {

// Applies a profile's fusions. A fused kernel can be part of a later pattern, as it can in a
// runtime.
class Fuser {
 public:
  // The kernels that can compute a value.
  using Producers = std::function<std::span<const Kernel>(std::uint32_t value)>;

  Fuser(const Workload& workload, Producers producers);

  // Each kernel that one fusion makes of `last` and of what feeds it, in the profile's order.
  // Whether others read its inner values, and where its inputs are, is for the caller to check.
  std::vector<Kernel> fuse(const Kernel& last);

 private:
  const std::vector<const Fusion*>& fusions_ending_in(const std::string& name);

  const Workload* workload_;
  Producers producers_;
  std::map<std::string, std::vector<const Fusion*>> by_last_name_;
};

}  // namespace onnxsat::cost
