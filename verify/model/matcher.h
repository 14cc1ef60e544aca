#pragma once

// Goes through the second graph in order, and finds each value among the forms of the first.

#include "verify/model/inquiry.h"
#include "verify/proof/setting.h"

namespace onnxsat::verify {

struct GraphProof {
  std::vector<ChangedRegion> regions;
  int nodes = 0;
  int unchanged_nodes = 0;
  // The first thing that stands in the way. Empty if every output is proved and every node valid.
  std::string obstacle;
};

// What lies around a pair of bodies.
struct Enclosure {
  // By capture of the second body: its position among the first's.
  std::vector<std::size_t> captures;
  rules::Surroundings surroundings;
  // The second model's sizes that are known to be the first's.
  Substitution sizes;
};

// Both are in normal form, with the same inputs in the same order. Throws TooHard at the deadline.
GraphProof prove_graph(const tensor::Graph& before, tensor::Graph after, Inquiry& inquiry,
                       const std::optional<Enclosure>& enclosure = std::nullopt);

}  // namespace onnxsat::verify
