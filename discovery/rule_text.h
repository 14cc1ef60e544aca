#pragma once

// A rewrite in the rule language. Every name in it is made up here, so none is the user's text.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "discovery/pattern.h"

namespace onnxsat::discovery {

// How much a rule leaves open, and what it asks in return.
struct Generality {
  // The unknowns that stay the model's numbers.
  std::set<Term, tensor::TermOrder> pinned;
  // Sizes that must be at least 1.
  std::set<Term, tensor::TermOrder> filled;
  // Leading sizes that stand for any number of axes.
  Terms run;
  // No shape is given, and each axis is whatever the match has.
  bool any_shape = false;
  // Further conditions, in the rule's own names.
  std::vector<std::string> where, safe;
  bool fast_math = false;
};

// Only the sizes that the search varied are open.
Generality as_searched(const Rewrite& rewrite);

// The clauses of the rule. Nothing if the language cannot say it that generally.
std::optional<std::string> clauses_of(const Rewrite& rewrite, const Generality& generality);
// By cell: a leaf's name in those clauses. The others have the root's.
std::vector<std::string> cell_names(const Rewrite& rewrite);
// "matmul(x, w) + matmul(z, w) = matmul(x + z, w)".
std::string equation_of(const Rewrite& rewrite, const Generality& generality);
// "add_of_matmul_as_matmul_of_add".
std::string name_for(const Rewrite& rewrite);

}  // namespace onnxsat::discovery
