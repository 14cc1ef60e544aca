#pragma once

// How dear a run was, in a count that is the same on every machine: about its multiply-adds.

#include <span>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::verify {

class WorkMeter {
 public:
  // Gives the model further outputs: the shapes of its products.
  explicit WorkMeter(tensor::Model& model);

  // From the results of a run.
  [[nodiscard]] double count(std::span<const std::vector<tensor::Tensor>> results) const;
  // What it takes to load the model.
  [[nodiscard]] double loading() const { return loading_; }

 private:
  std::size_t first_output_;
  // By added output: the terms that each element sums.
  std::vector<double> terms_;
  double running_ = 0;
  double loading_ = 0;
};

}  // namespace onnxsat::verify
