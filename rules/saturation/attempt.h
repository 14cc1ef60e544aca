#pragma once

// One try of a rule at one place in an e-graph. It changes nothing: what the rule would add is
// built on the side, as a Replacement.

#include <cstdint>
#include <optional>
#include <vector>

#include "rules/language/interpreter.h"
#include "rules/saturation/tensor_egraph.h"

namespace onnxsat::rules {

// By step of a variant: the e-node that an operator matched, or the founder of a variable's
// e-class.
using Site = std::vector<NodeId>;

struct Replacement {
  // Its first values are the site's; its nodes are the rule's right side.
  tensor::Graph graph;
  Site site;
  // The e-nodes that the left side's operators matched.
  std::vector<NodeId> matched;
  // Each root of the left side, with its new form.
  std::vector<std::pair<NodeId, tensor::ValueId>> results;
  // What is left to prove of the run-time sizes.
  tensor::Term guard;
  // The needs, of Demand's, that the right side may not meet.
  unsigned forgoes = 0;
};

class Attempt : private Knowledge {
 public:
  Attempt(const TensorEGraph& graph, const Rule& rule, const Variant& variant, const Site& site,
          Chooser& chooser);

  // Whether the site is in the rule's scope, `safe` is plainly true there, and no part of `match`,
  // `where` or `prefer` is plainly false.
  bool matches();
  // Equal for the members of a group that agree on all they share, and on every rank.
  [[nodiscard]] std::vector<std::uint64_t> shared_key() const;
  // After matches(). Nothing if the right side has no value here, or may not round as it does.
  std::optional<Replacement> build() &&;

 private:
  tensor::Term is_constant(tensor::ValueId id) override;
  tensor::Term is_finite(tensor::ValueId id) override;
  tensor::Term is_finite_with(tensor::ValueId id, tensor::ValueId projection) override;
  bool is_original(tensor::ValueId id) override;
  bool is_rescaled(tensor::ValueId id) override;
  Contents contents(tensor::ValueId id) override { return fact(id).contents; }
  Demand demand(tensor::ValueId id) override;
  tensor::Term threshold(const std::string& name) override;
  tensor::Term typical(tensor::Term size) override;
  tensor::Term is_doubled(tensor::ValueId id) override;
  tensor::Term value(tensor::ValueId id) override;
  tensor::Term holds_everywhere(tensor::ValueId id, tensor::Term predicate) override;
  tensor::Term near(tensor::Term actual, tensor::Term expected) override;

  [[nodiscard]] const Fact& fact(std::size_t step) const {
    return graph_.fact(first_class(site_[step]));
  }
  [[nodiscard]] const Fact& fact(tensor::ValueId id) const;
  // Whether anything that the left side computes has one of these needs.
  [[nodiscard]] bool is_guarded(unsigned needs) const;
  bool is_in_scope(std::size_t position);
  bool bind(std::size_t position);
  bool bind_attributes(const Step& step, const tensor::Op& op);

  const TensorEGraph& graph_;
  const Variant& variant_;
  const Site& site_;
  Chooser& chooser_;
  Interpreter interpreter_;
  // In a proof: the value that was chosen for all thresholds.
  std::optional<tensor::Term> any_threshold_;
  unsigned forgoes_ = 0;
  bool preferring_ = false;
};

// Whether each root's e-class has the new form already, perhaps with other constants of the same
// shapes. Folding a chain in every order would else give each of its many roundings a node.
bool is_known(const TensorEGraph& graph, const Replacement& replacement);

// Adds the right side, and returns the e-class of each result. Nothing if a constant is refused, or
// if merging the results would change bits that must stay.
std::optional<std::vector<ClassId>> add_right_side(TensorEGraph& graph,
                                                   const Replacement& replacement);

}  // namespace onnxsat::rules
