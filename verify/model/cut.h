#pragma once

// A small part of the second graph, for the prover.

#include <optional>
#include <set>

#include "verify/model/correspondence.h"

namespace onnxsat::verify {

class Cut {
 public:
  // The nodes that lead to `value` from values with a counterpart, and at least its own.
  Cut(const Correspondence& known, tensor::ValueId value);

  // Whether it has few enough nodes, and none with a body, several results or random ones.
  [[nodiscard]] bool suits_prover() const { return unsuited_because_.empty(); }
  [[nodiscard]] const std::string& unsuited_because() const { return unsuited_because_; }
  // Takes in the node behind the latest value that it reads. False if there is none to take.
  bool grow();

  [[nodiscard]] tensor::ValueId value() const { return value_; }
  // Positions in the second graph.
  [[nodiscard]] const std::set<std::uint32_t>& nodes() const { return nodes_; }
  // What it reads from outside.
  [[nodiscard]] std::vector<tensor::ValueId> leaves() const;

 private:
  void take(tensor::ValueId value);

  const Correspondence& known_;
  tensor::ValueId value_;
  std::set<std::uint32_t> nodes_;
  std::string unsuited_because_;
};

}  // namespace onnxsat::verify
