#pragma once

// The way out of the e-graph: its state as plain data for cost/ to choose from, and a Graph of what
// was chosen.

#include <map>
#include <string>
#include <vector>

#include "rules/saturation/allowed_forms.h"
#include "rules/saturation/saturator.h"
#include "tensor/alternatives.h"

namespace onnxsat::rules {

struct Extracted {
  // In normal form. The constants that rules made are still expressions.
  tensor::Graph graph;
  // By value: whether it is to be stored as a constant, and its e-class.
  std::vector<bool> constant;
  std::vector<ClassId> classes;
};

class Snapshot {
 public:
  // The e-graph must be rebuilt, and not change while this is in use. With `allowed`, which must
  // reach the outputs, there are no other forms, and the plainest of them count as the source's.
  explicit Snapshot(const TensorEGraph& graph, const AllowedForms* allowed = nullptr);

  [[nodiscard]] const tensor::Alternatives& alternatives() const { return alternatives_; }
  [[nodiscard]] ClassId eclass(std::uint32_t value) const { return classes_[value]; }
  [[nodiscard]] NodeId node(std::uint32_t value, std::size_t way) const {
    return nodes_[value][way];
  }
  [[nodiscard]] std::vector<NodeId> nodes(const tensor::Choices& choices) const;
  // The source's own ways, with common subexpressions and equal values shared.
  [[nodiscard]] tensor::Choices original_choices() const;

  // `applications` lends the names of the nodes that new ones replace.
  [[nodiscard]] Extracted extract(const tensor::Choices& choices,
                                  std::span<const Application> applications = {}) const;

  // The positions of the applications that lead from the source to these choices, in order.
  [[nodiscard]] std::vector<std::size_t> applications_used(
      const tensor::Choices& choices, std::span<const Application> applications) const;

 private:
  std::uint32_t value_of(ClassId eclass);
  void describe(std::uint32_t value, const AllowedForms* allowed);

  const TensorEGraph& graph_;
  tensor::Alternatives alternatives_;
  std::vector<ClassId> classes_;
  std::vector<std::vector<NodeId>> nodes_;
  // By canonical ClassId.
  std::vector<std::uint32_t> values_;
};

}  // namespace onnxsat::rules
