#pragma once

// One sweep of a pass that applies every match: it replaces each that overlaps no earlier one.

#include <cstdint>
#include <functional>
#include <set>
#include <utility>
#include <vector>

#include "rules/saturation/snapshot.h"

namespace onnxsat::optimizer {

// It lasts for a whole pass, and remembers what the earlier sweeps did.
class Sweeper {
 public:
  using CanExpress = std::function<bool(const tensor::Op&, std::span<const tensor::TensorType>)>;

  explicit Sweeper(CanExpress can_express) : can_express_(std::move(can_express)) {}

  // On a freshly loaded graph, with the saturator's first `rule_count` rules. Returns the e-nodes
  // that were replaced.
  std::vector<rules::NodeId> sweep(rules::TensorEGraph& egraph, rules::Saturator& saturator,
                                   std::size_t rule_count);

 private:
  CanExpress can_express_;
  // The operators and types that each replacement so far took out, and those that it put in.
  std::set<std::pair<std::uint64_t, std::uint64_t>> exchanges_;
};

// Choices without a cycle that use a replaced e-node only where nothing else will do.
tensor::Choices choose_new_forms(const rules::Snapshot& snapshot,
                                 std::span<const rules::NodeId> replaced);

}  // namespace onnxsat::optimizer
