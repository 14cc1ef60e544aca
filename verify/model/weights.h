#pragma once

// The constants of two models as expressions, which are computed only to be compared.

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::verify {

struct Weight;
using WeightPtr = std::shared_ptr<const Weight>;

// It has data, an operator, or both. Its type is static.
struct Weight {
  tensor::TensorType type;
  std::optional<tensor::Tensor> data;
  std::optional<tensor::Op> op;
  std::vector<WeightPtr> operands;
  // The model in whose opsets an opaque operator is spelled.
  const tensor::Model* origin = nullptr;
};

// Will do for any modelled operator.
const tensor::Model& plain_origin();

WeightPtr stored_weight(tensor::Tensor data);
// Null unless the node is the same in every run, and none of its operands is null.
WeightPtr computed_weight(const tensor::Op& op, std::vector<WeightPtr> operands,
                          const tensor::TensorType& type, const tensor::Model& origin);

struct Agreement {
  // How many elements differ by more than the rounding of the terms that they are computed from.
  std::int64_t mismatches = 0;
  // Of the others, as a share of those terms.
  double largest_difference = 0;
  // The first mismatch: "[2, 0] is 0.5 and not 0.25".
  std::string example;
  // Whether computing the expected constant rounds.
  bool is_rounded = false;

  [[nodiscard]] bool holds() const { return mismatches == 0; }
};

class Weigher {
 public:
  // Nothing if it cannot be computed.
  std::optional<tensor::Tensor> value(const WeightPtr& weight);
  // Nothing if their types differ, or if either cannot be computed. Only `expected` says how
  // far they may differ.
  std::optional<Agreement> compare(const WeightPtr& expected, const WeightPtr& found);

 private:
  struct Known {
    // Keeps the address from being used again.
    WeightPtr weight;
    std::optional<tensor::Tensor> value;
    WeightPtr magnitude;
  };

  Known& about(const WeightPtr& weight);
  WeightPtr magnitude(const WeightPtr& weight);

  std::unordered_map<const Weight*, Known> known_;
  std::int64_t bytes_ = 0;
};

}  // namespace onnxsat::verify
