#pragma once

// Formulas over the reals with NaN and both infinities added, as IEEE arithmetic has them.

#include <string>
#include <unordered_map>
#include <vector>

#include "verify/smt/formula.h"

namespace onnxsat::verify {

// Two marks in a formula, which only an Extender reads.
// Its argument, of which it is known that it is finite.
Term known_finite(Term element);
// One element of a Softmax. Whatever spoils a row, a kernel makes all of it NaN.
Term softmax_in_row(Term element, Term extent, const std::function<Term(Term)>& row);

// Whether the term asks if something is NaN or infinite, and the tensors that those questions read.
bool has_test(Term term);
Terms tested_tensors(Term term);

struct Extended {
  enum Kind : std::uint8_t { kFinite, kNaN, kAbove, kBelow };

  // An integer term whose value is a Kind.
  Term kind;
  // It means something only if that is kFinite.
  Term value;
  // False if the kind is plainly never kAbove or kBelow.
  bool may_be_infinite = false;

  [[nodiscard]] Term is(Kind wanted) const { return equal(kind, Term(int{wanted})); }
};

class Extender {
 public:
  // The elements of the `wild` tensors may be anything. All others are finite.
  explicit Extender(Terms wild) : wild_(std::move(wild)) {}

  // Throws TooHard.
  Extended operator()(Term term);

 private:
  Extended extend(Term term);
  Extended extend_call(Term term);
  Extended extend_inverse(Term term);
  Extended extend_binder(Term term);
  Extended extend_softmax(Term term);
  // Whether the condition holds for some 0 <= variable < extent.
  Term anywhere(Term condition, Term variable, Term extent);
  // A condition about which nothing is known but that the same `subject` and arguments decide it.
  Term unknown_about(Term subject, Terms arguments);

  Terms wild_;
  std::unordered_map<Term, Extended> known_;
  Terms subjects_;
};

}  // namespace onnxsat::verify
