#pragma once

// Questions about the structure of a term.

#include <functional>
#include <optional>
#include <vector>

#include "tensor/term.h"

namespace onnxsat::verify {

using tensor::Sort;
using tensor::Term;
using tensor::TermKind;
using tensor::Terms;

struct Traits {
  // Both are sorted. The symbols are the free ones; a tensor stands as a read without an index.
  Terms symbols;
  Terms tensors;
  bool has_real = false;
  bool has_binder = false;
  // An ite, or an integer operation that facts about sizes may simplify.
  bool has_choice = false;
  // A division, a root, a logarithm or a power.
  bool has_partial = false;
  bool has_non_finite = false;

  // Whether integer arithmetic is all that it takes to reason about the term.
  [[nodiscard]] bool is_discrete() const { return !has_real && !has_binder; }
};
const Traits& traits(Term term);

bool is_binder(Term term);
bool is_call(Term term, std::string_view function);
bool mentions(Term term, Term symbol);
bool mentions_any(Term term, const Terms& symbols);
Terms conjuncts(Term condition);
Term implies(Term premise, Term conclusion);
Term within(Term index, Term extent);
Term within(const Terms& index, const Terms& extents);
Term replace(Term term, const Terms& from, const Terms& to);
Term map_args(Term term, const std::function<Term(Term)>& change);
// Appends the term unless it is there. Returns whether it was new.
bool add_once(Terms& terms, Term term);

// A sum or a maximum taken apart. A sum's guard is true.
struct Binder {
  Term body;
  Term guard;
  Terms variables;
  Terms extents;
};
Binder binder_of(Term term);

// Visits each distinct subterm once, parents first, and its arguments if `enter` returns true.
void visit(Term term, const std::function<bool(Term)>& enter);
// The same, through binders too; `bound` lists the variables of the enclosing ones.
void visit_scoped(Term term, const std::function<bool(Term, const Terms& bound)>& enter);

struct IntegerMonomial {
  std::int64_t coefficient = 1;
  Terms factors;
};
std::vector<IntegerMonomial> integer_monomials(Term term);
// The factors that are left of `factors` without `divisor`; nothing if it is no part of them.
std::optional<Terms> without(Terms factors, const Terms& divisor);

// coefficient * variable + rest, where neither part mentions the variable.
struct Linear {
  Term coefficient;
  Term rest;
};
std::optional<Linear> linear_in(Term term, Term variable);
// The value of the variable at which the term equals `target`, if its coefficient is 1 or -1.
std::optional<Term> solve_for(Term variable, Term term, Term target);
// For an integer inequality, the term that it says is at least 0.
std::optional<Term> slack_of(Term condition);

}  // namespace onnxsat::verify
