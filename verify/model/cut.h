#pragma once

// A small part of the second graph, and the claim that it computes one of the first graph's values.

#include <optional>
#include <set>

#include "verify/model/correspondence.h"

namespace onnxsat::verify {

class Cut {
 public:
  // The nodes that lead to `value` from values with a counterpart, and at least its own.
  Cut(const Correspondence& known, tensor::ValueId value);

  // False if it is too large for the prover, or holds a node that the prover cannot take.
  [[nodiscard]] bool is_handy() const { return is_handy_; }
  // Takes in the node behind the latest value that it reads. False if there is none to take.
  bool grow();
  // Positions in the second graph.
  [[nodiscard]] const std::set<std::uint32_t>& nodes() const { return nodes_; }

  struct Question {
    // What both sides read is an input, and so are the weights.
    tensor::Claim claim;
    // The inputs that hold no NaN or infinity.
    std::vector<std::string> finite;
    // The weights that stand for some of the first model's.
    std::vector<std::pair<tensor::ValueId, Agreement>> shared_weights;
  };
  // Nothing if the e-class has no short form over what the cut reads.
  std::optional<Question> question(ClassId eclass, Weigher& weigher) const;

 private:
  void take(tensor::ValueId value);
  [[nodiscard]] std::vector<tensor::ValueId> leaves() const;

  const Correspondence& known_;
  tensor::ValueId value_;
  std::set<std::uint32_t> nodes_;
  bool is_handy_ = true;
};

// Asks the prover, unless it has answered the same question before.
Proof answer(const Cut::Question& question, Inquiry& inquiry);

}  // namespace onnxsat::verify
