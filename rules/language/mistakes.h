#pragma once

// Mistakes in a rule that show without running it. Each function throws Error.

#include "rules/language/rule.h"

namespace onnxsat::rules {

// For a node whose operator has been chosen.
void check_operand_count(const Rule& rule, const Expr& node);
void check_required_attributes(const Rule& rule, const Expr& node, bool building);

// Names that are not bound, unknown functions, and clauses that do not fit together.
void check_rule(const Rule& rule);

}  // namespace onnxsat::rules
