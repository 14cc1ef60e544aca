#include "verify/model/conclusion.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/wording.h"

namespace onnxsat::verify {
namespace {

// A node that was neither found nor part of a cut gives no output, but still has to run.
bool is_known_valid(const Correspondence& known, const tensor::Node& node) {
  const tensor::ValueId result = first_result(node);
  if (const WeightPtr& weight = known[result].weight) {
    const bool may_fail =
        node.op.definition == nullptr || !is_float(weight->type.element) || node.inputs.size() > 1;
    return !may_fail || known.inquiry.weigher.value(weight);
  }
  if (!known.is_open(result) || known.proved_nodes.contains(known.producers[index_of(result)]))
    return true;
  if (node.op.definition == nullptr) return false;
  const tensor::Meaning meaning = tensor::meaning(node.op, known.graph.types_of(node.inputs));
  return meaning.element_conditions.empty() &&
         std::ranges::all_of(meaning.conditions, [&](const tensor::Condition& condition) {
           return known.forms.entails(condition.holds);
         });
}

}  // namespace

std::string first_obstacle(const Correspondence& known) {
  const tensor::Graph& after = known.graph;
  const std::size_t outputs = known.forms.egraph().source().outputs.size();
  if (after.outputs.size() != outputs)
    return fmt::format("there are {} outputs before and {} after", outputs, after.outputs.size());
  const auto is_assumed = [&](tensor::ValueId id) {
    return id != tensor::kAbsent && known[id].ground == Counterpart::Ground::assumed;
  };
  for (const tensor::Node& node : after.nodes) {
    if (const auto id = std::ranges::find_if(node.outputs, is_assumed); id != node.outputs.end())
      return fmt::format("{}: {}", name_of(after, node), known[*id].obstacle.reason);
  }
  for (const tensor::Output& output : after.outputs) {
    if (!is_assumed(output.value)) continue;
    return fmt::format("the output '{}': {}", io::printable(output.name),
                       known[output.value].obstacle.reason);
  }
  for (const tensor::Node& node : after.nodes) {
    if (!is_known_valid(known, node))
      return fmt::format("there is no proof that {} is valid", name_of(after, node));
  }
  return "";
}

}  // namespace onnxsat::verify
