#pragma once

// The first model's graph with every form that proved rules give it. Rules never see the second
// model, so each form here is valid wherever the first model is, and finding a node of the second
// among them proves its validity too.

#include <unordered_map>

#include "rules/saturation/saturator.h"
#include "verify/model/inquiry.h"
#include "verify/smt/formula.h"
#include "verify/smt/guard_solver.h"

namespace onnxsat::verify {

using egraph::ClassId;
using egraph::NodeId;

// The first of a node's results that is not left out.
tensor::ValueId first_result(const tensor::Node& node);

class Forms {
 public:
  // `wanted` only says which long respellings are worth adding. `graph` must outlive this.
  Forms(const tensor::Graph& graph, const tensor::Graph& wanted,
        const std::optional<rules::Surroundings>& surroundings, Inquiry& inquiry);

  [[nodiscard]] const rules::TensorEGraph& egraph() const { return egraph_; }
  [[nodiscard]] const egraph::EGraph& engine() const { return egraph_.engine(); }
  [[nodiscard]] const rules::Fact& fact(ClassId eclass) const { return egraph_.fact(eclass); }
  // False of a form that rests on a value being finite, where the model goes on to test that.
  [[nodiscard]] bool is_usable(NodeId node) const;
  [[nodiscard]] bool is_absent(ClassId operand) const;
  // Whether it is an output of the model that no node reads.
  [[nodiscard]] bool is_final(ClassId eclass) const;
  // Whether a step or a comparison could show that it was rounded otherwise. The result of a long
  // sum has no last bit to keep, since its order is the runtime's choice.
  [[nodiscard]] bool shows_rounding(ClassId eclass) const;
  // The application that made an e-node, or that showed a node of the model to be needless.
  [[nodiscard]] const rules::Application* maker_of(NodeId node) const;
  // The e-node of one of the graph's nodes.
  [[nodiscard]] NodeId node_of(const tensor::Node& node) const;

  // Null unless the value is the same in every run.
  WeightPtr weight(ClassId eclass);
  // What holds of the sizes wherever the graph is valid.
  [[nodiscard]] const Terms& size_facts() const { return size_facts_; }
  // Whether a condition holds at all sizes at which the graph is valid.
  bool entails(tensor::Term condition);

 private:
  void saturate();
  [[nodiscard]] std::vector<NodeId> shallowest_forms() const;

  Inquiry& inquiry_;
  bool is_body_;
  GuardSolver oracle_{false};
  rules::TensorEGraph egraph_;
  std::vector<const rules::Rule*> rules_;
  rules::Saturator saturator_;
  std::int64_t node_limit_;
  Terms size_facts_;
  std::unordered_map<ClassId, WeightPtr> weights_;
  std::unordered_map<NodeId, const rules::Application*> makers_;
  std::unordered_map<const tensor::Node*, NodeId> own_nodes_;
};

}  // namespace onnxsat::verify
