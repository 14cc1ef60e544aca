#pragma once

// A formula that is composed all at once has the indices of a chain of Reshapes nested in each
// other, beyond any solver. Unfolding composes it a node at a time, and simplifies each index
// first.

#include <map>
#include <string>
#include <unordered_map>

#include "tensor/operator.h"
#include "verify/smt/context.h"

namespace onnxsat::verify {

struct Layers {
  // By the name under which they are read.
  std::map<std::string, tensor::SymbolicTensor> definitions;
  std::map<std::string, tensor::Shape> input_shapes;
};

// Thrown where an index is divided, and would not be if variable + offset were written as
// block * size + place.
struct NeedsBlocks {
  Term variable;
  Term size;
  Term offset;
};

class Unfolder {
 public:
  // An input means nothing outside its shape, so it may be taken for 0 there. With `pads_inputs` it
  // is, and the conditions that only say so are dropped.
  Unfolder(const Layers& layers, Context& context, Terms variables, bool pads_inputs);

  // An equal term without layers, in which short sums are written out. Throws NeedsBlocks for one
  // of the variables, and TooHard.
  Term operator()(Term term);

 private:
  using Memory = std::unordered_map<Term, Term>;

  Term unfold(Term term);
  Term unfold_index(Term term);
  Term unfold_choice(Term term);
  Term unfold_binder(Term term);
  Term assuming(Term fact, Term term);
  bool vanishes(Term term);

  const Layers& layers_;
  Context& context_;
  Terms variables_;
  bool pads_inputs_;
  // By the facts that were added to the context.
  std::unordered_map<Term, Memory> memories_;
  Term added_facts_ = tensor::truth(true);
};

}  // namespace onnxsat::verify
