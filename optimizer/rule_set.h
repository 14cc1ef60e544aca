#pragma once

#include <span>
#include <string>
#include <vector>

#include "optimizer/options.h"
#include "rules/language/rule.h"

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

// For Options::ways_out. Only its own name or its group's disables a rule here, and "all" does not.
std::vector<const rules::Rule*> select_ways_out(RuleSwitches switches,
                                                std::span<const rules::Rule> extra = {});

// False of the built-in rules that would only waste time, unless they were asked for by name.
bool can_pay(const rules::Rule& rule, const Options& options);

}  // namespace onnxsat::optimizer
