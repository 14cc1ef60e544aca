#pragma once

#include "verify/algebra/nearness.h"
#include "verify/algebra/polynomial.h"
#include "verify/smt/context.h"

namespace onnxsat::verify {

// Rewrites element formulas to equal ones, given a context's facts and that 1/0 is 0.
class Normalizer {
 public:
  // With `spell_out`, short sums of fixed length are written out, tanh is written with exp, and an
  // exp of several sums is a product.
  Normalizer(Context& context, bool spell_out, Nearness* nearness = nullptr)
      : context_(context), spell_out_(spell_out), nearness_(nearness) {}

  // For a term of any sort.
  Term normalize(Term term);
  // A number as a collected polynomial whose sums are factors, each as small as it can be.
  Polynomial polynomial(Term term);
  // A number as a polynomial whose sums are all in front, over fresh variables.
  Polynomial expand(Term term);

 private:
  Polynomial expand_cases(Term term, Term condition);
  Polynomial expand_sum(Term body, Term variable, Term extent);
  Polynomial expand_atom(Term term);
  Polynomial expand_inverse(Term term);
  Polynomial expand_exp(Term term);
  Polynomial expand_log(Term term);
  bool is_positive(Term term);
  Term normalize_maximum(Term term);
  std::optional<Term> block_size(Term body, Term variable, Term extent);

  Polynomial close(Summand summand);
  std::optional<Polynomial> eliminate_variable(const Summand& summand);
  std::optional<Polynomial> merge_variables(const Summand& summand);
  Polynomial reexpand(Summand summand);
  void cancel_inverses(Summand& summand);

  Context& context_;
  bool spell_out_;
  Nearness* nearness_;
};

// The first condition on sizes and indices that chooses between values in the term.
std::optional<Term> first_case(Term term);
// The term where that condition is known.
Term in_case(Term term, Term condition, bool holds);

// Where a summand reads with a variable: index == step * variable + offset on an axis of a tensor.
struct Use {
  std::string tensor;
  std::size_t axis;
  Term index;
};
// By tensor and axis.
std::vector<Use> uses_in(const Summand& summand);

}  // namespace onnxsat::verify
