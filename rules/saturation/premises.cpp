#include "rules/saturation/premises.h"

#include <algorithm>
#include <ranges>

#include "egraph/explanation.h"

namespace onnxsat::rules {
namespace {

using Premises = std::vector<egraph::Premise>;

void rely_on(NodeId from, NodeId to, Premises& premises) {
  if (from != to) premises.push_back({from, to});
}

// Makes each variable of the site the term at its first use.
void ground(const TensorEGraph& graph, Replacement& replacement, Premises& premises) {
  const egraph::EGraph& engine = graph.engine();
  Site& site = replacement.site;
  // `matched` is the site without its variables, which come before the operators that read them.
  std::vector<bool> settled(site.size());
  auto matched = replacement.matched.rbegin();
  for (std::size_t step = site.size(); step-- > 0 && matched != replacement.matched.rend();) {
    settled[step] = site[step] == *matched;
    if (settled[step]) ++matched;
  }
  for (const NodeId node : replacement.matched) {
    for (const ClassId child : egraph::first_form(engine, node).children) {
      for (std::size_t step = 0; step < site.size(); ++step) {
        if (engine.class_of(site[step]) != engine.find(child) || site[step] == node) continue;
        if (!settled[step]) site[step] = founder(child);
        settled[step] = true;
        rely_on(founder(child), site[step], premises);
      }
      if (const auto& constant = graph.fact(child).constant)
        rely_on(founder(child), constant->definition, premises);
    }
  }
}

}  // namespace

std::optional<std::vector<ClassId>> derive_right_side(TensorEGraph& graph, Replacement replacement,
                                                      Premises& premises) {
  ground(graph, replacement, premises);
  // Asking for every value as a result gives the term of each.
  const std::size_t roots = replacement.results.size();
  for (const tensor::Node& node : replacement.graph.nodes)
    replacement.results.emplace_back(NodeId(), node.outputs[0]);
  auto results = add_right_side(graph, replacement);
  if (!results) return std::nullopt;
  std::vector<NodeId> terms = replacement.site;
  terms.resize(replacement.graph.values.size());
  for (std::size_t i = 0; i < replacement.graph.nodes.size(); ++i) {
    const tensor::Node& node = replacement.graph.nodes[i];
    const NodeId term = founder((*results)[roots + i]);
    terms[index_of(node.outputs[0])] = term;
    if (graph.fact(first_class(term)).constant) continue;
    // A node that was there already may read other terms of the same e-classes.
    const egraph::Node found = egraph::first_form(graph.engine(), term);
    for (const auto [input, child] : std::views::zip(node.inputs, found.children))
      rely_on(terms[index_of(input)], founder(child), premises);
  }
  results->resize(roots);
  return results;
}

}  // namespace onnxsat::rules
