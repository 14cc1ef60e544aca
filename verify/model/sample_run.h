#pragma once

// One run of a model, boiled down to a few numbers for each tensor. They suggest which tensors are
// equal, and prove nothing.

#include <array>
#include <string>
#include <unordered_map>

#include "runtime/session.h"

namespace onnxsat::verify {

struct Fingerprint {
  std::uint64_t shape_hash = 0;
  double length = 0;
  // Sums of the elements under random signs.
  std::array<double, 4> projections{};

  // Whether the tensors differ by little more than rounding.
  [[nodiscard]] bool matches(const Fingerprint& other) const;
};

// By the name of a tensor of the main graph.
using Fingerprints = std::unordered_map<std::string, Fingerprint>;

// Without those that depend on random numbers. Empty if the model, in ONNX's spelling, does not
// run, or not before the deadline.
Fingerprints take_fingerprints(const tensor::Model& model, const runtime::NamedTensors& inputs);

}  // namespace onnxsat::verify
