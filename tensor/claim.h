#pragma once

#include <string>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::tensor {

// What is assumed of every element of an input: `holds`, a formula over any_element().
struct ElementFact {
  std::size_t input;
  Term holds;
};
Term any_element(Sort sort);

// The claim that one graph can replace another: wherever `before` is valid and the assumptions
// hold, `after` is valid and has the same outputs. Both are in normal form, with the same inputs,
// of known rank. Sizes and attributes may be symbolic, real attributes too.
struct Claim {
  Graph before;
  Graph after;
  Terms assumptions;
  std::vector<ElementFact> facts;
  // Which case of a rule this is: "Unary=Relu, rank 3, $axis=1".
  std::string label;
  // Values of both graphs, by the same id, that are assumed to hold no NaN or infinity.
  std::vector<ValueId> finite;
  // The claim is about the reals alone: NaNs and infinities, also inner ones, do not count.
  bool fast_math = false;
  // The rest is for a part of a model. Later nodes may make a number of a NaN or an infinity in its
  // outputs, or show how they were rounded; and these inputs, by position, may hold either.
  bool is_inner = false;
  bool shows_rounding = false;
  std::vector<std::size_t> wild_inputs;
};

}  // namespace onnxsat::tensor
