#pragma once

// Pricing a graph without computing its weights, which would take far longer than the pricing.

#include <cstdint>
#include <optional>
#include <vector>

#include "optimizer/optimize.h"

namespace onnxsat::optimizer {

// A graph in normal form whose constants may still be expressions.
struct Draft {
  tensor::Graph graph;
  // By value: whether it is to be stored as a constant, and the one value of all its elements.
  std::vector<bool> constant;
  std::vector<std::optional<tensor::Scalar>> uniform;
};

Draft draft_of(rules::Extracted extracted, const rules::TensorEGraph& egraph);

// The graph with arbitrary data of the right shape in place of each constant expression. It costs
// what the folded graph costs, but computes something else. Value ids stay valid.
tensor::Graph with_stand_ins(const Draft& draft);

// The search's selection.
Draft draft_of(const Search& search);

// The modelled cost of another form of the optimization's graph, as a written model.
double written_cost(const Draft& draft, const Optimization& optimization);

// The optimization's context without the sizes that it observed by running its own graph.
cost::Context given_context(const Optimization& optimization);

}  // namespace onnxsat::optimizer
