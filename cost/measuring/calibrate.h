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
  struct Result {
    std::string benchmark;
    double measured = 0;
    double modelled = 0;
  };

  // The profile's JSON.
  std::string profile;
  std::vector<Result> results;
  // Of the fitted profile on those benchmarks, as a fraction.
  double median_error = 0;
};

// The ort-cpu profile, fitted to this machine and to the ONNX Runtime that the program runs with.
// Throws Error.
Calibration calibrate(const CalibrationOptions& options = {});

// The profile without its caution, for candidates that will be timed: new kernels are not doubted,
// and ort-cpu takes the layout rules of the ONNX Runtime that the program runs with.
// Kernels that run only in a layout of their own take `layout_time` of their time.
std::shared_ptr<const Profile> for_trying_out(const Profile& profile, double layout_time = 1);

// "AMD EPYC 7763 64-Core Processor (avx2)".
std::string processor_name();

}  // namespace onnxsat::cost
