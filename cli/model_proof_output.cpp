#include "cli/model_proof_output.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/proof_output.h"
#include "io/wording.h"
#include "optimizer/report/proof_report.h"

namespace onnxsat::cli {
namespace {

using verify::ChangedRegion;
using verify::Verdict;

constexpr std::size_t kMostKindsOfRegion = 12;

std::string after_verdict(const verify::ModelProof& proof, const verify::ModelOptions& options) {
  if (proof.counterexample)
    return "\n" + indented(describe(*proof.counterexample, proof.suggestion));
  if (proof.verdict == Verdict::refused)
    return ": " + proof.reason + "\n  with --fast-math that does not count";
  if (proof.verdict == Verdict::unknown) return ": " + proof.reason;
  return fmt::format(
      " over the reals, for all sizes from {}{}{}", options.least_size,
      proof.constants.rounded > 0 ? ", with folded constants equal within rounding" : "",
      options.assumptions.empty() ? "" : ", under the assumptions given");
}

std::string region_lines(const verify::ModelProof& proof) {
  std::string text = "\n  " + optimizer::tally_of(proof);
  const auto groups = optimizer::group_alike(proof.regions);
  for (const auto& group : groups | std::views::take(kMostKindsOfRegion)) {
    text += fmt::format("\n  {:8}{:>4}  {}\n{:16}{}", to_string(group[0]->verdict), group.size(),
                        optimizer::title_of(*group[0]), "", optimizer::grounds_of(*group[0]));
  }
  if (groups.size() <= kMostKindsOfRegion) return text;
  return text + fmt::format("\n  and {} more kinds; --report and --json have them",
                            groups.size() - kMostKindsOfRegion);
}

Json nodes_json(const tensor::Graph& graph) {
  Json nodes = Json::array();
  for (const tensor::Node& node : graph.nodes) {
    nodes.push_back({{"op", io::printable(node.spelling.empty() ? node.op.type : node.spelling)},
                     {"output", io::printable(graph[node.outputs[0]].name)}});
  }
  return nodes;
}

}  // namespace

std::string verdict_text(const verify::ModelProof& proof, const verify::ModelOptions& options) {
  std::string text = to_string(proof.verdict) + after_verdict(proof, options);
  for (const std::string& assumption : proof.assumptions) text += "\n  assumes: " + assumption;
  return text;
}

std::string describe(const verify::ModelProof& proof, const verify::ModelOptions& options) {
  const std::string word = to_string(proof.verdict);
  Tone tone = proof.verdict == Verdict::proved ? Tone::good : Tone::bad;
  if (proof.verdict == Verdict::unknown) tone = Tone::warning;
  return Console::styled(word, tone) + verdict_text(proof, options).substr(word.size()) +
         (proof.nodes > 0 ? region_lines(proof) : "");
}

Json to_json(const verify::ModelProof& proof) {
  Json result = to_json(proof, proof.suggestion);
  if (proof.nodes == 0) return result;
  result["nodes"] = proof.nodes;
  result["unchanged_nodes"] = proof.unchanged_nodes;
  result["constants"] = {{"folded", proof.constants.count},
                         {"rounded", proof.constants.rounded},
                         {"largest_difference", proof.constants.largest_difference}};
  Json& regions = result["regions"] = Json::array();
  for (const ChangedRegion& region : proof.regions) {
    regions.push_back({{"verdict", to_string(region.verdict)},
                       {"before", nodes_json(region.before)},
                       {"after", nodes_json(region.after)},
                       {"rules", region.rules},
                       {"prover", region.needed_prover},
                       {"inside", region.owners}});
    if (!region.reason.empty()) regions.back()["reason"] = region.reason;
  }
  return result;
}

}  // namespace onnxsat::cli
