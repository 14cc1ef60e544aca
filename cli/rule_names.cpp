#include "cli/rule_names.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/wording.h"

namespace onnxsat::cli {

void keep_only(const std::vector<std::string>& names, std::vector<rules::Rule>& rules) {
  std::vector<std::string> known;
  for (const rules::Rule& rule : rules) known.insert(known.end(), {rule.group, rule.name});
  for (const std::string& name : names) {
    if (std::ranges::contains(known, name)) continue;
    throw Error("", fmt::format("there is no group or rule '{}'{}", io::printable(name),
                                io::did_you_mean(name, known)));
  }
  std::erase_if(rules, [&](const rules::Rule& rule) {
    return !names.empty() && !std::ranges::contains(names, rule.name) &&
           !std::ranges::contains(names, rule.group);
  });
}

}  // namespace onnxsat::cli
