// Any text is refused with an Error, or is an e-graph whose printed form can be read again.

#include "extract/egraph_json.h"

#include <cstdint>
#include <cstdlib>

#include "io/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace onnxsat;
  extract::NamedProblem egraph;
  try {
    egraph = extract::parse_egraph({reinterpret_cast<const char*>(data), size}, "fuzz.json");
  } catch (const Error&) {
    return 0;
  }
  const auto again = extract::parse_egraph(extract::egraph_json(egraph), "again.json");
  if (again.node_names.size() != egraph.node_names.size()) std::abort();
  return 0;
}
