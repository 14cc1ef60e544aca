#pragma once

// A claim as formulas: what each side computes, and what may be assumed.

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "tensor/claim.h"
#include "tensor/operator.h"
#include "verify/algebra/unfolding.h"
#include "verify/proof/wrapping.h"
#include "verify/smt/context.h"

namespace onnxsat::verify {

// Values for some symbols, in terms of the others.
class Substitution {
 public:
  void add(Term symbol, Term value);
  void add_all(const Substitution& other);
  [[nodiscard]] Term operator()(Term term) const { return replace(term, symbols_, values_); }
  [[nodiscard]] Terms operator()(Terms terms) const;
  [[nodiscard]] tensor::Op operator()(tensor::Op op) const;

 private:
  Terms symbols_;
  Terms values_;
};

struct Interpretation {
  struct Requirement {
    const tensor::Node* node;
    tensor::Condition condition;
  };
  struct DataRequirement {
    const tensor::Node* node;
    tensor::ElementCondition condition;
  };

  // Incomplete if a requirement is false.
  std::vector<tensor::SymbolicTensor> outputs;
  std::vector<Requirement> requirements;
  std::vector<DataRequirement> data_requirements;
};

// Gives the results of an opaque node. An operand that is left out has no formula.
using OpaqueMeaning = std::function<std::vector<tensor::SymbolicTensor>(
    const tensor::Graph&, const tensor::Node&, const std::vector<tensor::SymbolicTensor>&)>;

class Setting {
 public:
  // Constants of more elements than `spelled_out` are unknown tensors, the same where equal.
  // With `layered`, a node's float result is a tensor in `layers`, which an Unfolder looks up.
  Setting(const tensor::Claim& claim, std::int64_t spelled_out, bool layered = false);

  [[nodiscard]] bool is_layered() const { return layered_; }

  Interpretation interpret(const tensor::Graph& graph, const OpaqueMeaning& opaque);
  // Unknown tensors of an opaque node's inferred types. One of unknown rank stands as a vector.
  std::vector<tensor::SymbolicTensor> unknown_results(const tensor::Graph& graph,
                                                      const tensor::Node& node) const;
  // The claim's facts about elements, and the ranges of integer inputs.
  [[nodiscard]] std::vector<Universal> element_facts() const;
  // The claim's wild inputs, each as a read without an index.
  [[nodiscard]] Terms wild_tensors() const;
  // The claim's symbols, and those of them that the substitution leaves, with any that it adds.
  [[nodiscard]] Terms symbols() const;
  [[nodiscard]] Terms free_symbols() const;

  const tensor::Claim& claim;
  // Solves the equations among the facts, so that equal sizes are the same term.
  Substitution substitution;
  // The assumptions, and what the first graph needs to be valid. False if it never is.
  Terms facts;
  Interpretation before;
  Layers layers;

 private:
  [[nodiscard]] tensor::SymbolicTensor input(std::size_t position) const;
  tensor::SymbolicTensor constant(const tensor::Tensor& data);
  tensor::SymbolicTensor as_on_machine(const tensor::Node& node,
                                       const std::vector<tensor::SymbolicTensor>& operands,
                                       tensor::SymbolicTensor result) const;
  tensor::SymbolicTensor as_layer(const tensor::SymbolicTensor& result);
  bool solve_equation(Term fact);

  std::int64_t spelled_out_;
  bool layered_;
  // Whether a node asks for NaN or infinity, and whether one computes with integers.
  bool tests_ = false;
  bool counts_ = false;
  std::shared_ptr<ElementTypes> element_types_ = std::make_shared<ElementTypes>();
  Terms lower_bounds_;
  std::vector<tensor::Tensor> constants_;
};

// "Gemm 'Y'".
std::string name_of(const tensor::Graph& graph, const tensor::Node& node);

}  // namespace onnxsat::verify
