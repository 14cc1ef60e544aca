#include "rules/saturation/chain_folding.h"

#include <algorithm>

namespace onnxsat::rules {

// Two elementwise nodes of one kind become one, which can never be dearer.
bool ChainFolding::folds_links(const Replacement& replacement) const {
  if (replacement.matched.size() != 2 || replacement.results.size() != 1 ||
      replacement.graph.nodes.empty()) {
    return false;
  }
  const tensor::Operator* kind = replacement.graph.nodes.back().op.definition;
  const auto is_link = [&](NodeId node) {
    const auto is_computed = [&](ClassId operand) { return !graph_.fact(operand).constant; };
    return graph_.op(node)->definition == kind &&
           std::ranges::count_if(graph_.engine().node(node).children, is_computed) == 1;
  };
  return kind->traits.elementwise && std::ranges::all_of(replacement.matched, is_link);
}

bool ChainFolding::is_needless(const Replacement& replacement) const {
  if (folded_.empty() || !folds_links(replacement)) return false;
  const NodeId inner = replacement.matched[0];
  const NodeId outer = replacement.matched[1];
  return folded_.contains(inner) || folded_.contains(outer) ||
         unread_.contains(graph_.engine().class_of(outer));
}

void ChainFolding::record(const Replacement& replacement) {
  if (!folds_links(replacement)) return;
  const egraph::EGraph& engine = graph_.engine();
  const ClassId link = engine.class_of(replacement.matched[0]);
  const NodeId outer = replacement.matched[1];
  folded_.insert(outer);
  const auto is_gone = [&](NodeId reader) {
    const ClassId eclass = engine.class_of(reader);
    return folded_.contains(reader) || eclass == engine.class_of(outer) || unread_.contains(eclass);
  };
  if (!graph_.fact(link).is_output && std::ranges::all_of(engine.parents(link), is_gone))
    unread_.insert(link);
}

}  // namespace onnxsat::rules
