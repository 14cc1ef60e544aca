#pragma once

// Goes through the second graph in order, and finds each value among the forms of the first.

#include "verify/model/inquiry.h"

namespace onnxsat::verify {

struct GraphProof {
  std::vector<ChangedRegion> regions;
  int nodes = 0;
  int unchanged_nodes = 0;
  // Whether every output is proved equal and every node valid, with nothing assumed on the way.
  bool is_proved = false;
  // If not, the first thing that stands in the way.
  std::string obstacle;
};

// Both are in normal form, with the same inputs in the same order. Throws TooHard at the deadline.
GraphProof prove_graph(const tensor::Graph& before, tensor::Graph after, Inquiry& inquiry);

}  // namespace onnxsat::verify
