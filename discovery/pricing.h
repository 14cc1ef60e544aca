#pragma once

#include <span>

#include "cost/target/target.h"
#include "discovery/pattern.h"

namespace onnxsat::discovery {

// Prices cells at the model's sizes.
class Pricing {
 public:
  // The cells' symbols are those of this pattern, which must outlive it.
  Pricing(const Pattern& pattern, cost::Context context);

  // The modelled time of the kernels that compute `results`. Whatever comes from constants alone is
  // free. Changes of layout depend on the surroundings, and are left out.
  [[nodiscard]] double of(std::span<const Cell> cells, std::span<const std::size_t> results) const;

 private:
  [[nodiscard]] Term as_in_model(Term term) const;

  const Pattern& pattern_;
  cost::Context context_;
};

}  // namespace onnxsat::discovery
