#pragma once

// Tries a rule that is right over the reals in float32 and float16, on hard data.

#include <map>
#include <string>
#include <vector>

#include "rules/language/rule.h"
#include "verify/proof/instance.h"

namespace onnxsat::verify {

struct RoundingReport {
  // On how many sets of data both sides were compared.
  int trials = 0;
  // It computes with floats, but no case of it was small enough to compare.
  bool untried = false;
  // Data that the rule's guards let through and on which it loses accuracy, with advice; or empty.
  std::string loss;
};

class RoundingTrials {
 public:
  explicit RoundingTrials(const rules::Rule& rule) : rule_(rule) {}

  // Of the cases with the same operators and type, it keeps the plainest and one at random.
  void offer(const tensor::Claim& claim);
  [[nodiscard]] RoundingReport run() const;

 private:
  struct Kept {
    tensor::Claim plainest;
    tensor::Claim drawn;
    std::size_t offered = 0;
  };

  const rules::Rule& rule_;
  std::map<std::pair<tensor::ElementType, std::string>, Kept> kept_;
  Random random_{0};
};

}  // namespace onnxsat::verify
