#pragma once

// The one door to Z3. Every function may be called from any thread. Z3 is bounded by its resource
// count, and is not started before the first question.
//
// A tensor and an unknown function are uninterpreted; a sum, a maximum and an infinity are
// unknowns, each the same wherever it recurs.

#include <cstdint>
#include <map>
#include <string>

#include "verify/smt/formula.h"

namespace onnxsat::verify {

enum class Answer : std::uint8_t { unsatisfiable, satisfiable, unknown };

enum class Products : std::uint8_t {
  // A product is an unknown with some of its laws. Fast, but only "unsatisfiable" is certain.
  linearized,
  // Only products of integers are.
  exact_reals,
  exact,
};

// Whether a formula, or a lemma about it, has a product of unknown reals.
bool multiplies_reals(Term formula);

// Answers are remembered.
Answer solve(Term formula, Products products);

using Assignment = std::map<Term, tensor::Scalar, tensor::TermOrder>;
tensor::Valuation valuation_of(const Assignment& values);

// Values for the formula's symbols that satisfy it, with integers as small as a few tries find
// them. Each wish is granted in turn if it still can be. Nothing if none were found.
std::optional<Assignment> find_values(Term formula, const Terms& wishes = {});

// The question that solve() asks, as an SMT-LIB script that others may follow.
std::string to_smtlib(Term formula, Products products);

}  // namespace onnxsat::verify
