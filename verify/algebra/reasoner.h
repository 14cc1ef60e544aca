#pragma once

#include <unordered_map>
#include <vector>

#include "verify/algebra/normal_form.h"

namespace onnxsat::verify {

// Proves statements about elements, in a context. False only means that it found no proof.
class Reasoner {
 public:
  struct Effort {
    // As for a Normalizer.
    bool spell_out = false;
    // Whether Z3 is also asked about the arguments of two functions that might be equal.
    bool search_inside = false;
  };

  // With `nearness`, which must outlive it, constants need only be equal within rounding.
  Reasoner(Context& context, Effort effort, Nearness* nearness = nullptr);

  bool proves_equal(Term a, Term b);
  bool proves(Term statement);
  // Whether they do the same arithmetic on the same elements, and so agree even on a NaN.
  bool proves_alike(Term a, Term b);

  // What else may be assumed: statements about reals and sums, which a context does not keep.
  std::vector<Universal> premises;
  // The facts of each case in which a proof failed: where to look for a counterexample.
  Terms suspects;

 private:
  // The atoms met so far, one for each set of provably equal ones.
  struct Atoms {
    Terms distinct;
    std::unordered_map<Term, Term> unified;
  };

  bool by_cases(Term term, Term condition);
  bool by_cases_on_data(Term term);
  bool settles(Term term);
  bool is_zero(Term term);
  bool sums_cancel(const Polynomial& summands);
  Polynomial without_cancelling_sums(const Polynomial& polynomial);
  Term unify(Term term, Atoms& atoms);
  bool same_atom(Term a, Term b);
  bool same_value(Term a, Term b);
  bool same_maximum(Term a, Term b);
  std::optional<Term> without_denominator(Polynomial polynomial, Atoms& atoms);
  bool is_seen_to_differ(Term difference);
  bool ask_solver(Term statement, Atoms& atoms);
  // False, unless the case cannot arise.
  bool give_up();
  [[nodiscard]] bool may_search() const { return inside_atoms_ == 0 || effort_.search_inside; }

  Context& context_;
  Effort effort_;
  Nearness* nearness_;
  Normalizer normalizer_;
  int data_cases_ = 0;
  int depth_ = 0;
  // How many comparisons of atoms, and of the bodies of sums, enclose the current one.
  int inside_atoms_ = 0;
  int inside_sums_ = 0;
};

}  // namespace onnxsat::verify
