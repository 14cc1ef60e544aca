#pragma once

// Generated problems, and the brute force that judges the small ones.

#include <cstdint>
#include <optional>
#include <tuple>

#include "extract/problem.h"

namespace onnxsat::extract {

// The cost, the operators and the nodes that are not original: lower is better, in that order.
using Rank = std::tuple<double, std::int64_t, std::int64_t>;

Rank rank_of(const Problem& problem, const Choices& needed);

// The best rank within the budget, by trying every selection.
std::optional<Rank> brute_force(const Problem& problem);

// Up to `classes` classes with small whole costs; most have cycles, some have no solution.
Problem random_problem(unsigned seed, unsigned classes);

struct NetworkShape {
  int layers = 4;
  bool two_layouts = true;
  int branches = 3;       // parallel operators on each layer's input, which can be merged
  int branch_depth = 2;   // operators after them, through which a Slice can be pushed
  int dense_inputs = 0;   // earlier layers that each layer also reads
  bool repeated = false;  // whether all layers have the same costs
  unsigned seed = 1;
};

// A residual network after saturation, with its original form as the start.
Problem network_problem(const NetworkShape& shape);

}  // namespace onnxsat::extract
