#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

#include "extract/extract.h"

namespace onnxsat::extract {

// When a search must stop: after a count of steps, or at a deadline if the user set one.
class Limits {
 public:
  explicit Limits(const Options& options) : effort_(options.effort) {
    if (options.time_limit) deadline_ = now() + *options.time_limit;
  }

  [[nodiscard]] bool timed() const { return deadline_.has_value(); }
  [[nodiscard]] bool expired() const { return timed() && seconds_left() <= 0; }
  [[nodiscard]] double seconds_left() const {
    return deadline_ ? std::max(0.0, *deadline_ - now()) : kUnusable;
  }

  // A default count, scaled by the effort.
  [[nodiscard]] std::int64_t scaled(double count) const {
    return static_cast<std::int64_t>(std::min(count * effort_, 1e12));
  }

  // The same limits with larger counts.
  [[nodiscard]] Limits times(double factor) const {
    Limits more = *this;
    more.effort_ *= factor;
    return more;
  }

  // The same limits with a fraction of the time that is left.
  [[nodiscard]] Limits share(double fraction) const {
    Limits part = *this;
    if (timed()) part.deadline_ = now() + fraction * seconds_left();
    return part;
  }

 private:
  static double now() {
    const auto time = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double>(time).count();
  }

  double effort_;
  std::optional<double> deadline_;
};

}  // namespace onnxsat::extract
