#pragma once

// Contents and demands for every value of a graph, across its bodies.

#include <map>
#include <optional>
#include <vector>

#include "rules/values/demand.h"
#include "tensor/graph.h"

namespace onnxsat::rules {

// What lies around a body.
struct Surroundings {
  // By capture, and by output.
  std::vector<Contents> captures;
  std::vector<Demand> outputs;
};

class ValueAnalysis {
 public:
  // `graph` is in normal form. Without surroundings, it is a model's main graph.
  explicit ValueAnalysis(const tensor::Graph& graph,
                         const std::optional<Surroundings>& surroundings = std::nullopt);

  [[nodiscard]] const Contents& contents(tensor::ValueId value) const {
    return contents_[index_of(value)];
  }
  [[nodiscard]] const Demand& demand(tensor::ValueId value) const {
    return demands_[index_of(value)];
  }
  // Of one of the bodies of the node at that position.
  [[nodiscard]] Surroundings around(const tensor::Graph& graph, std::size_t node,
                                    const tensor::Graph& body) const;

 private:
  ValueAnalysis() = default;
  void forwards(const tensor::Graph& graph, const std::vector<Contents>* captures);
  void backwards(const tensor::Graph& graph, std::span<const Demand> on_outputs);
  void through_bodies(const tensor::Graph& graph, std::size_t node);
  void back_through_bodies(const tensor::Graph& graph, std::size_t node);
  void ask(tensor::ValueId value, const Demand& demand);
  [[nodiscard]] std::vector<Operand> operands_of(const tensor::Graph& graph,
                                                 const tensor::Node& node) const;

  std::vector<Contents> contents_;
  std::vector<Demand> demands_;
  // By node, in the order of its bodies.
  std::map<std::size_t, std::vector<ValueAnalysis>> bodies_;
};

}  // namespace onnxsat::rules
