#pragma once

// How far one tensor is from another, and whether rounding explains that.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace onnxsat::verify {

struct Leeway {
  // Elements that are expected to be NaN or infinite may be anything.
  bool only_finite = false;
  // No noise excuses a NaN or an infinity where a number is expected.
  bool keeps_finite = false;
  // From --tolerance.
  std::optional<double> share;
};

class Difference {
 public:
  struct Element {
    std::int64_t position = 0;
    double error = 0;
    double tolerance = 0;
  };

  Difference(tensor::Tensor expected, tensor::Tensor actual, const Leeway& leeway);

  // Excuses what is like the distance from the expected tensor to `moved`, which noise made of it.
  // With `is_capped`, nothing that would show beside the tensor's largest elements.
  void learn(const tensor::Tensor& moved, bool is_capped);
  // Once there is no more to learn. If noise ever changed the shape, the rest shows nothing.
  void conclude();

  [[nodiscard]] bool is_excused() const {
    return is_unstable_ || (mismatch_.empty() && suspects_.empty());
  }
  // Noise changes its shape or upsets much of it, so that the comparison shows nothing.
  [[nodiscard]] bool is_unstable() const { return is_unstable_; }
  // The expected tensor has elements, but none that is finite.
  [[nodiscard]] bool is_void() const { return is_void_; }
  // Whether it is off by more than this share of its largest element, and than its type allows.
  [[nodiscard]] bool stands_out(double share) const;
  // Among the elements that are finite in both.
  [[nodiscard]] const Element& largest() const { return largest_; }
  // The tolerance of the worst element that is not excused, as a share of the tensor's largest.
  [[nodiscard]] double tolerated_share() const;
  // "differs by 0.5 (tolerance 1e-4)", unless it is excused.
  [[nodiscard]] std::string describe(bool with_tolerance) const;

 private:
  void compare_floats(const Leeway& leeway);
  void compare_exactly();
  // Raises the suspects' tolerances, and drops those that are then within them.
  template <typename Tolerance>
  void excuse(const Tolerance& tolerance_at);
  [[nodiscard]] Element worst() const;

  tensor::Tensor expected_;
  tensor::Tensor actual_;
  // If not empty, no tolerance helps: "is float[3] rather than float[2]".
  std::string mismatch_;
  std::vector<Element> suspects_;
  Element largest_;
  // The largest magnitude that is expected, masks of huge numbers aside.
  double scale_ = 0;
  bool is_void_ = false;
  bool is_unstable_ = false;
  bool was_reshaped_ = false;
};

}  // namespace onnxsat::verify
