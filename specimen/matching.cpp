#include "specimen/matching.h"

#include "rules/saturation/site_finder.h"

namespace onnxsat::specimen {

Reaction reaction_of(const rules::Rule& rule, const tensor::Graph& graph) {
  rules::TensorEGraph egraph(graph, constant_values(graph));
  const std::vector<bool> everywhere(egraph.engine().id_count(), true);
  Reaction reaction = Reaction::none;
  std::vector<rules::Replacement> replacements;
  rules::SiteFinder finder(egraph, rule);
  finder.find(0, everywhere, [&](const rules::Variant& variant, const rules::Site& site) {
    rules::Chooser chooser;
    do {
      rules::Attempt attempt(egraph, rule, variant, site, chooser);
      if (!attempt.matches()) continue;
      reaction = Reaction::matches;
      auto replacement = std::move(attempt).build();
      if (replacement && tensor::evaluate(replacement->guard) == tensor::Scalar(true))
        replacements.push_back(std::move(*replacement));
    } while (chooser.next());
  });
  for (const rules::Replacement& replacement : replacements) {
    if (rules::add_right_side(egraph, replacement)) return Reaction::fires;
  }
  return reaction;
}

}  // namespace onnxsat::specimen
