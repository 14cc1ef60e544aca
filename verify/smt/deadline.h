#pragma once

#include <optional>
#include <stdexcept>
#include <string_view>

namespace onnxsat::verify {

// Thrown when a proof outgrows its limits.
struct TooHard : std::runtime_error {
  using std::runtime_error::runtime_error;
};

constexpr std::string_view kOutOfTime = "the time limit was reached";

// While it lives, this thread's proofs end after so many seconds, or at an earlier deadline.
class Deadline {
 public:
  explicit Deadline(std::optional<double> seconds);
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline();

  // Nothing if there is no deadline.
  static std::optional<double> seconds_left();
  static bool has_passed() { return seconds_left().value_or(1) <= 0; }
  // Throws TooHard if it has passed.
  static void check();

 private:
  std::optional<double> outer_;
};

}  // namespace onnxsat::verify
