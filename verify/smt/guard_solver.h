#pragma once

#include <unordered_map>
#include <vector>

#include "rules/saturation/guard_oracle.h"

namespace onnxsat::verify {

// Asks Z3 about guards, each once. Making one costs nothing: Z3 starts at the first question.
class GuardSolver : public rules::GuardOracle {
 public:
  // Finding the sizes that break a guard costs more than deciding it.
  explicit GuardSolver(bool find_breaking_sizes = true)
      : find_breaking_sizes_(find_breaking_sizes) {}

  rules::GuardAnswer entails(std::span<const tensor::Term> facts, tensor::Term guard) override;

 private:
  void learn(std::span<const tensor::Term> facts);
  [[nodiscard]] rules::GuardAnswer decide(tensor::Term guard) const;

  bool find_breaking_sizes_;
  tensor::Terms facts_;
  std::unordered_map<tensor::Term, tensor::Terms> facts_by_symbol_;
  std::unordered_map<tensor::Term, rules::GuardAnswer> answers_;
};

}  // namespace onnxsat::verify
