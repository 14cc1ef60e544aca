#pragma once

#include <span>
#include <string>
#include <vector>

#include "rules/rule.h"

namespace onnxsat::optimizer {

// Which rules run. A name is a group's or a rule's, or "all".
struct RuleSwitches {
  std::vector<std::string> disable;
  // Wins over `disable`.
  std::vector<std::string> enable;
  bool fast_math = false;
  bool proved_only = false;
};

// From the built-in rules and `extra`. Throws Error for a name that is not known.
std::vector<const rules::Rule*> select_rules(const RuleSwitches& switches,
                                             std::span<const rules::Rule> extra = {});

// The built-in rules that spell operators out, for an opset that lacks them.
std::vector<const rules::Rule*> expansion_rules();

// Whether a rule runs when no switch names it.
bool is_on_by_default(const rules::Rule& rule);

}  // namespace onnxsat::optimizer
