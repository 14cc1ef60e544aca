#pragma once

// From the e-graph's record of merges: which applications of rules make the chosen graph equal to
// the source, and which of them belong together.

#include <cstddef>
#include <span>
#include <unordered_map>
#include <vector>

#include "rules/saturation/saturator.h"

namespace onnxsat::optimizer {

struct Chains {
  // For each independent chain, its positions in the saturator's applications, ascending.
  std::vector<std::vector<std::size_t>> applications;
  // The chain that takes out an e-node of the source, or puts in a chosen one.
  std::unordered_map<rules::NodeId, std::size_t> chain_of;
};

// `chosen` has one e-node for each e-class that the outputs need.
Chains trace_chains(const rules::TensorEGraph& egraph, std::span<const rules::NodeId> chosen,
                    std::span<const rules::Application> applications);

}  // namespace onnxsat::optimizer
