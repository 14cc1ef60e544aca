#pragma once

// What it takes for an element to be computed without a NaN or an infinity on the way.

#include <vector>

#include "verify/smt/context.h"

namespace onnxsat::verify {

// That a condition holds wherever `path` leads, for all values of the enclosing binders.
struct DomainDemand {
  Terms variables;
  Term path;
  Term holds;
  // The argument of the partial function.
  Term subject;
  // Whether the element may be finite although this fails, as tanh(1 / 0) is.
  bool is_absorbed = false;
};

// Throws TooHard.
std::vector<DomainDemand> demands_of(Term element);

// Whether the form of a term shows that it is above 0, as that of a variance plus an epsilon does.
bool is_plainly_positive(Term term, Context& context);

}  // namespace onnxsat::verify
