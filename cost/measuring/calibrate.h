#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "cost/target/target.h"

namespace onnxsat::cost {

struct CalibrationOptions {
  // Each benchmark is timed up to six times, as far as this allows; at least once.
  double seconds = 75;
  // Called with the timings done, and the most that there will be.
  std::function<void(std::size_t done, std::size_t total)> progress;
};

struct Calibration {
  // The profile's JSON.
  std::string profile;
  // "ONNX Runtime 1.24.4 on AMD EPYC (avx2)".
  std::string setting;
  std::size_t benchmarks = 0;
  // Of the fitted profile on those benchmarks, as a fraction.
  double median_error = 0;
  // Why each of the others did not run.
  std::vector<std::string> refusals;
};

// The profile, fitted to what the runner measures. Throws Error.
Calibration calibrate(const Profile& start, runtime::Runner& runner,
                      const CalibrationOptions& options = {});

// The profile without its caution, for candidates that will be timed: new kernels are not doubted,
// and the layout rules are those of the runner's release.
// Kernels that run only in a layout of their own take `layout_time` of their time.
std::shared_ptr<const Profile> for_trying_out(const Profile& profile, runtime::Runner& runner,
                                              double layout_time = 1);

// "AMD EPYC 7763 64-Core Processor (avx2)".
std::string processor_name();

}  // namespace onnxsat::cost
