#pragma once

// A rule without one of its conditions. What that matches and the rule does not is a near miss.

#include <optional>
#include <string>
#include <vector>

#include "rules/language/variant.h"

namespace onnxsat::specimen {

struct Loosening {
  // What is dropped: "where H >= 1".
  std::string guard;
  // Its right side is its left side.
  rules::Rule rule;
  // For a condition of `where`, `safe` or `prefer`.
  std::optional<rules::Expr> condition;
  // The rule with that condition negated, where a claim can say so.
  std::optional<rules::Rule> opposite;
};

// The rule for the chosen operators alone, with its left side for a right side.
rules::Rule left_side_of(const rules::Rule& rule, const rules::VariantChoice& choice);

// One for each condition or half of an `and`, each shape, fixed attribute, number and left-out
// bias, and for the scope. Each has a variant for the same choice, on which drawing may throw Error
// if a name is left unbound.
std::vector<Loosening> loosenings(const rules::Rule& rule, const rules::VariantChoice& choice);

// The left side with another operator in the place of a step's, whose further attributes are free.
rules::Rule with_other_operator(const rules::Rule& rule, const rules::VariantChoice& choice,
                                const rules::Step& step, const tensor::Operator& other);

// As a rule spells it.
std::string to_text(const rules::Expr& expr);

}  // namespace onnxsat::specimen
