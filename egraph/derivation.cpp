#include "egraph/derivation.h"

#include "egraph/explanation.h"

namespace onnxsat::egraph {

Derivation::Derivation(EGraph& graph, const Pattern& pattern, Match match)
    : graph_(&graph), match_(match) {
  if (!graph.is_recording()) {
    return;
  }
  const std::span<const Pattern::Entry> entries = pattern.entries();
  std::vector<bool> is_settled(entries.size());
  for (std::uint32_t place = 0; place < entries.size(); ++place) {
    terms_.push_back(match.eclass(Place{place}));
    if (!entries[place].op) {
      continue;
    }
    is_settled[place] = true;
    const Node node = first_form(graph, match.node(Place{place}));
    for (std::size_t slot = 0; slot < node.children.size(); ++slot) {
      const std::uint32_t child = index(entries[place].children[slot]);
      // A variable stands for the term at its first use.
      if (!is_settled[child]) {
        is_settled[child] = true;
        terms_[child] = node.children[slot];
      }
      rely_on(node.children[slot], terms_[child]);
    }
  }
}

ClassId Derivation::add(Op op, Payload payload, std::span<const ClassId> children) {
  const Added added = graph_->add(op, payload, children);
  if (!terms_.empty() && !added.is_new) {
    const Node found = first_form(*graph_, added.node);
    for (std::size_t slot = 0; slot < children.size(); ++slot) {
      rely_on(children[slot], found.children[slot]);
    }
  }
  return first_class(added.node);
}

void Derivation::rely_on(ClassId a, ClassId b) {
  if (a != b) {
    premises_.push_back({founder(a), founder(b)});
  }
}

}  // namespace onnxsat::egraph
