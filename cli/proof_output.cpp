#include "cli/proof_output.h"

#include <nlohmann/json.hpp>

#include "io/wording.h"

namespace onnxsat::cli {

void ProofFiles::declare(Parser& parser) {
  parser.text("--counterexample", "FOLDER", counterexample,
              "Write both sides at the sizes that fail, and their inputs");
  parser.text("--smtlib", "FILE", smtlib, "Write the queries on which a proof rests");
}

Json to_json(const verify::Proof& proof, const std::vector<std::string>& suggestion) {
  Json result = {{"verdict", to_string(proof.verdict)}};
  if (!proof.reason.empty()) result["reason"] = proof.reason;
  result["assumptions"] = proof.assumptions;
  if (!proof.counterexample) return result;
  Json dims = Json::object();
  for (const auto& [symbol, value] : proof.counterexample->values) {
    dims[io::printable(symbol.name())] =
        std::visit([](auto number) { return Json(number); }, value);
  }
  result["counterexample"] = {{"dims", dims},
                              {"obligation", proof.counterexample->obligation},
                              {"reason", proof.counterexample->reason},
                              {"checked", proof.counterexample->confirmation}};
  result["suggestion"] = suggestion;
  return result;
}

std::string indented(const std::string& lines) {
  std::string text = "  ";
  for (const char letter : lines) text += letter == '\n' ? "\n  " : std::string(1, letter);
  return text;
}

}  // namespace onnxsat::cli
