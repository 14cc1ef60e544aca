#pragma once

// Finds inputs that a model accepts. A model does not declare that its images come in multiples of
// 32, or that two unnamed sizes are the same, so each goal has a list of plans, likeliest first,
// and the first that the model accepts is kept.

#include <functional>
#include <span>
#include <vector>

#include "verify/numeric/drawing.h"

namespace onnxsat::verify {

// Runs the model, and says whether it accepted the inputs.
using Attempt = std::function<bool(const Plan&)>;

class TrialSearch {
 public:
  TrialSearch(const std::vector<Input>& inputs, Sizes typical, Attempt attempt,
              tensor::Terms assumed = {});

  // The given inputs as they are, and one guess at the rest.
  bool try_given();
  // As near to the typical sizes as can be. The others need this one to have succeeded.
  bool find_first();
  // Other sizes and other data, every switch every way, padding, and overridden defaults.
  void find_others();
  // Large values, a large mean, tiny values, constant rows and columns, and zeros.
  void find_hard();
  // Data of other signs and scales, for as long as `wanted` holds.
  void find_unusual(const std::function<bool()>& wanted);

  // Those that had one size in all accepted trials.
  [[nodiscard]] std::vector<Symbol> unvaried() const;

 private:
  bool try_plan(Plan plan);
  bool try_sizes(Plan plan, std::span<const Sizes> candidates);
  [[nodiscard]] std::vector<Sizes> fallback_sizes() const;
  [[nodiscard]] std::vector<Sizes> other_lengths(const Sizes& from) const;
  void vary_sizes();
  // The accepted plan with the fewest elements, among those that leave room for padding.
  [[nodiscard]] Plan cheapest() const;

  const std::vector<Input>& inputs_;
  std::vector<Symbol> symbols_;
  Sizes typical_;
  Attempt attempt_;
  tensor::Terms assumed_;
  std::vector<Plan> accepted_;
  int attempts_ = 0;
  double wasted_ = 0;
};

}  // namespace onnxsat::verify
