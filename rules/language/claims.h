#pragma once

#include <functional>

#include "rules/language/rule.h"
#include "tensor/claim.h"

namespace onnxsat::rules {

// Calls `visit`, until it returns false, with one Claim for each case in the rule's scope: each
// operator, arity, element type, rank, axis, permutation and flag. Sizes and the other attributes
// are symbols, named as in the rule. The claims together are the rule's soundness.
//
// Cases that are plainly invalid, or plainly fail `where`, are left out; others may still be
// vacuous. A constant whose value() is read is a Table of the symbol "value(C)". `near` is
// equality. const(X) and finite(X) are boolean symbols of just those names. If the right side can
// never be valid, `after` ends with the node that cannot. Throws Error for a mistake in the rule.
void for_each_claim(const Rule& rule, const std::function<bool(tensor::Claim)>& visit);

// Whether the rule takes a rounded constant for an exact one, which its proof then assumes.
bool assumes_nearness(const Rule& rule);

}  // namespace onnxsat::rules
