#pragma once

// A rule such as (x + a) + b = x + (a + b) would give each link of a chain of n a form over every
// earlier link, and n^3 matches. Here it folds the chain as a tree instead, pair by pair: what it
// has folded, it does not fold again. Other rules still see every form.

#include <unordered_set>

#include "rules/saturation/attempt.h"

namespace onnxsat::rules {

// The record of one rule.
class ChainFolding {
 public:
  explicit ChainFolding(const TensorEGraph& graph) : graph_(graph) {}

  // Whether the replacement folds a link that a longer fold has made needless.
  [[nodiscard]] bool is_needless(const Replacement& replacement) const;
  // After the replacement was applied.
  void record(const Replacement& replacement);

 private:
  [[nodiscard]] bool folds_links(const Replacement& replacement) const;

  const TensorEGraph& graph_;
  // The e-nodes that have a longer form beside them.
  std::unordered_set<NodeId> folded_;
  // The e-classes that only those read.
  std::unordered_set<ClassId> unread_;
};

}  // namespace onnxsat::rules
