#pragma once

#include <span>
#include <vector>

#include "egraph/pattern.h"

namespace onnxsat::egraph {

// Applies one match so that its explanation is complete. A pattern matches classes, not terms, so
// an application rests on earlier merges: that a node's child equals the node matched below it,
// that two uses of a variable are equal, that a node which was there already has equal children.
// This collects them as the premises of its merges. Without recording it only forwards to the
// e-graph.
class Derivation {
 public:
  // The pattern and the match must outlive this.
  Derivation(EGraph& graph, const Pattern& pattern, Match match);

  // The term matched at a variable or an operator. Its id may not be canonical.
  [[nodiscard]] ClassId term(Place place) const {
    return terms_.empty() ? match_.eclass(place) : terms_[index(place)];
  }

  // Adds a node over such terms, and returns its own.
  ClassId add(Op op, Payload payload = 0, std::span<const ClassId> children = {});

  bool merge(ClassId a, ClassId b, Reason reason) { return graph_->merge(a, b, reason, premises_); }

 private:
  void rely_on(ClassId a, ClassId b);

  EGraph* graph_;
  Match match_;
  std::vector<ClassId> terms_;  // By place; empty without recording.
  std::vector<Premise> premises_;
};

}  // namespace onnxsat::egraph
