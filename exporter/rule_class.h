#pragma once

// One variant of a rule as the methods of a class of onnxscript's rewriter.

#include <string>
#include <vector>

#include "rules/language/variant.h"

namespace onnxsat::exporter {

struct RuleClass {
  // Indented as a class's body. Variants with equal bodies share a class.
  std::string body;
  // Whether the constructor takes the chosen operators' names first.
  bool takes_operators = false;
  // How many lengths it then takes, of runs of sizes that a shape leaves open.
  int lengths = 0;
  // Whether onnxscript can swap the operands of each commutative node.
  bool can_commute = true;
  bool has_commutative_node = false;
};

// If `generic`, the operators of `for` are parameters. Throws Refusal.
RuleClass write_class(const rules::Rule& rule, const rules::Variant& variant, bool generic);

}  // namespace onnxsat::exporter
