#pragma once

// Why an optimization's output equals its input, and why it is cheaper: the places where the two
// differ, each with the rules that lead from the one form to the other. Names are the model's own,
// as they are: whoever shows them escapes them.

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "optimizer/optimize.h"

namespace onnxsat::optimizer {

// A node of a region, or a tensor that the region reads from outside. Constants are left out.
struct Box {
  // Empty for such a tensor.
  std::string op;
  std::string name;
  // The operator with its attributes, and the type of its result.
  std::string detail;
  std::string type;
  // Positions of earlier boxes.
  std::vector<std::size_t> operands;
  // Modelled microseconds.
  double time = 0;
  std::uint64_t signature = 0;
};

// A node that a step reads: one of the model's, by name, or one that a step made.
struct Mention {
  std::string op;
  std::string name;
  // Counted from 1 within the region; 0 if no step of it made the node.
  int step = 0;
};

struct RuleStep {
  const rules::Rule* rule;
  // In Saturator::applications().
  std::size_t application;
  std::vector<Mention> matched;
  // The nodes that it made; if none, what the matched ones turned out to equal.
  std::vector<Mention> made;
};

struct Region {
  std::vector<Box> before;
  std::vector<Box> after;
  // Each needs only earlier ones.
  std::vector<RuleStep> steps;
  // Modelled microseconds, with what changes at its edges through fusion and layouts.
  double saving = 0;
};

// A match whose guard was not proved for every run-time size.
struct Refusal {
  const rules::Rule* rule;
  Mention root;
  std::string guard;
  // Sizes at which the guard is false; none if it was only not proved.
  std::vector<std::pair<std::string, std::int64_t>> breaking_sizes;
};

struct Explanation {
  // Of the main graph, in the order of their first steps.
  std::vector<Region> regions;
  // What making constants of the initializers that were inputs saves, before any rule.
  double initializers_saving = 0;
  // What nothing else accounts for: folded and shared nodes, bodies, and layouts further away. With
  // the other savings it sums to the whole.
  double other_saving = 0;
  std::vector<Refusal> held_back;
  // The output in normal form, with stand-ins for its weights.
  tensor::Graph result;
};

// The optimization must have run with Options::record.
Explanation explain(const Optimization& optimization);

// Regions that differ only in names and sizes, as those of repeated layers do.
struct Repeated {
  // The one that saves most comes first.
  std::vector<const Region*> regions;
  double saving = 0;
};
// Those that save most come first.
std::vector<Repeated> group_alike(std::span<const Region> regions);

// "Conv 'conv1', Mul from step 2".
std::string to_string(std::span<const Mention> mentions);
// "Conv, Mul x2", or "nothing". Of many kinds, only the most frequent are named.
std::string operators_in(std::span<const Box> boxes);
// "proved" or "tested".
std::string_view verdict_of(const rules::Rule& rule);
// "false for N=1, M=5", or that no sizes were found.
std::string why_held_back(const Refusal& refusal);

}  // namespace onnxsat::optimizer
