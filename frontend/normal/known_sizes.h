#pragma once

// What holds of the sizes wherever the nodes read so far have run, beyond the terms' own bounds.

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "tensor/type.h"

namespace onnxsat::frontend {

class KnownSizes {
 public:
  // Keeps the lower bounds and the equations that follow from a condition.
  void learn(tensor::Term condition);
  // Notes the shape of a tensor whose sizes the model reads as numbers.
  void learn_shape(const tensor::Shape& shape);

  [[nodiscard]] std::int64_t least(tensor::Term term) const;
  [[nodiscard]] bool is_nonnegative(tensor::Term term) const { return least(term) >= 0; }
  [[nodiscard]] bool is_positive(tensor::Term term) const { return least(term) >= 1; }
  // Also sees that a size which is rounded up to whole tiles covers the size.
  [[nodiscard]] bool is_at_most(tensor::Term a, tensor::Term b) const;
  // Whether computing the term in that integer type cannot wrap around.
  [[nodiscard]] bool fits(tensor::Term term, tensor::ElementType element) const;
  [[nodiscard]] const auto& equations() const { return equations_; }

 private:
  void raise(tensor::Term term, std::int64_t bound);
  [[nodiscard]] std::int64_t least_from_parts(tensor::Term term) const;
  [[nodiscard]] double magnitude(tensor::Term term, bool wide) const;

  std::unordered_map<tensor::Term, std::int64_t> least_;
  std::unordered_map<tensor::Term, double> magnitudes_;
  std::vector<std::pair<tensor::Term, tensor::Term>> equations_;
};

}  // namespace onnxsat::frontend
