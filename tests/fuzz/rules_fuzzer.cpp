// Any text is refused with an Error, or is a list of rules that can say what their scope is.

#include <cstdint>
#include <cstdlib>

#include "io/error.h"
#include "rules/language/rule.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace onnxsat;
  std::vector<rules::Rule> parsed;
  try {
    parsed = rules::parse_rules({reinterpret_cast<const char*>(data), size}, "fuzz.rules");
  } catch (const Error&) {
    return 0;
  }
  for (const rules::Rule& rule : parsed) {
    if (rule.describe_scope().empty()) std::abort();
  }
  return 0;
}
