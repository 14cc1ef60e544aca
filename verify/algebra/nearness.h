#pragma once

// Takes constants that differ only by rounding for equal, such as 0.16666667 and 1/6.

#include <optional>

#include "verify/algebra/polynomial.h"

namespace onnxsat::verify {

class Nearness {
 public:
  // Numbers are near if they differ by at most this share of their magnitude.
  explicit Nearness(double share) : share_(share) {}

  // The short fraction that a literal is a rounding of, unless it is one itself.
  std::optional<Rational> fraction(Term literal);
  // Without the like summands whose constant factors cancel within their rounding.
  Polynomial without_rounding_errors(const Polynomial& polynomial);

  // The largest share by which it has let two numbers differ.
  [[nodiscard]] double largest_used() const { return largest_used_; }

 private:
  bool accepts(double difference, double magnitude);

  double share_;
  double largest_used_ = 0;
};

}  // namespace onnxsat::verify
