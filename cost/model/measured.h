#pragma once

#include "cost/model/pricer.h"

namespace onnxsat::cost {

class KernelTimer {
 public:
  KernelTimer() = default;
  KernelTimer(const KernelTimer&) = delete;
  KernelTimer& operator=(const KernelTimer&) = delete;
  virtual ~KernelTimer() = default;

  // The microseconds of the kernel's site, or `modelled` if it cannot be timed or is not worth it.
  virtual double time(const Kernel& kernel, const Placement& placement, const Workload& workload,
                      double modelled) = 0;
};

}  // namespace onnxsat::cost
