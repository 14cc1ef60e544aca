#include "discovery/rule_file.h"

#include <fmt/format.h>

#include "io/wording.h"

namespace onnxsat::discovery {

std::string rule_file(std::span<const Finding> findings, const std::string& target) {
  std::string text = fmt::format(
      "version 2\n\n"
      "{} Each saving is modelled for the target '{}',\n"
      "# and comes on top of those above it.\n",
      kRuleFileMark, io::printable(target));
  for (const Finding& finding : findings) {
    text += fmt::format("\n# {}\n# Saves {:.1f} of {:.1f} us ({:.2f}%) in {}.\nrule {}\n{}",
                        finding.equation, finding.saves, finding.cost_before,
                        100 * finding.saves / finding.cost_before, io::printable(finding.model),
                        finding.name, finding.clauses);
  }
  return text;
}

}  // namespace onnxsat::discovery
