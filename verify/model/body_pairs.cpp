#include "verify/model/body_pairs.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "io/wording.h"
#include "tensor/bodies.h"
#include "verify/model/cut_proof.h"

namespace onnxsat::verify {

BodyProofs prove_bodies(Correspondence& known, const rules::ValueAnalysis& analysis,
                        const tensor::Node& node, NodeId form) {
  const rules::TensorEGraph& egraph = known.forms.egraph();
  const tensor::Op& op = *egraph.op(form);
  const std::vector<ClassId> operands = egraph.operands(form);
  const auto captured = std::span(operands).last(op.captures);
  Enclosure enclosure;
  for (const tensor::ValueId id : std::span(node.inputs).last(node.op.captures)) {
    auto twin =
        std::ranges::find_if(captured, [&](ClassId each) { return known.agrees(id, each, each); });
    if (twin == captured.end()) {
      twin = std::ranges::find_if(captured, [&](ClassId each) {
        return known.may_equal(id, each) && !prove_by_cuts(known, id, each);
      });
    }
    if (twin == captured.end()) {
      return {.obstacle = fmt::format("its body reads '{}', and the first model's does not",
                                      io::printable(known.graph[id].name))};
    }
    enclosure.captures.push_back(twin - captured.begin());
  }
  enclosure.sizes = known.sizes;
  const std::size_t position = egraph.origin(form).node - egraph.source().nodes.data();
  BodyProofs result;
  for (const tensor::Attribute& attribute : node.op.attributes) {
    const tensor::Attribute other{attribute.name, *op.find(attribute.name)};
    if (bodies_in(attribute).size() != bodies_in(other).size())
      return {.obstacle = "it has other bodies"};
    for (const auto& [second, first] : std::views::zip(bodies_in(attribute), bodies_in(other))) {
      if (first->inputs.size() != second->inputs.size())
        return {.obstacle = "its body has other inputs"};
      tensor::Graph within = *first;
      within.assumed = known.forms.size_facts();
      enclosure.surroundings = analysis.around(egraph.source(), position, *first);
      GraphProof& proof =
          result.proofs.emplace_back(prove_graph(within, *second, known.inquiry, enclosure));
      const std::string name = io::printable(attribute.name);
      for (ChangedRegion& region : proof.regions)
        region.owners.insert(region.owners.begin(), name + " of " + name_of(known.graph, node));
      if (result.obstacle.empty() && !proof.obstacle.empty())
        result.obstacle = fmt::format("in its {}, {}", name, proof.obstacle);
    }
  }
  return result;
}

}  // namespace onnxsat::verify
