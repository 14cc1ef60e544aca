#pragma once

// A model made ready for the search, with all that stays the same from one try to the next.

#include <memory>

#include "optimizer/figures.h"
#include "optimizer/options.h"

namespace onnxsat::optimizer {

struct Job {
  // With its initializers settled.
  tensor::Model input;
  // With the opset and the observed sizes filled in, and only the rules that can pay.
  Options options;
  // Without the sizes that were observed, whose symbols mean something in one graph only.
  cost::Context given_context;
  bool converts_opset = false;
  // How many initializers were inputs, and are now constants.
  int initializers_frozen = 0;
  Figures before;
  // The input in normal form, without the operators that the dialect lacks.
  tensor::Graph graph;
  // The most bytes that a result may have.
  std::int64_t size_limit = 0;

  [[nodiscard]] Figures figures(const tensor::Model& model) const {
    return figures_of(model, given_context, options.inputs, options.assumptions);
  }
  // A form of `graph` as it will be written.
  [[nodiscard]] tensor::Model lowered(tensor::Graph form) const;
  // How much the constants of the main graph, or of a body, may grow.
  [[nodiscard]] std::int64_t spare_bytes() const;
  [[nodiscard]] std::int64_t spare_bytes(const tensor::Graph& body) const;
};

// Searches refer to the job, so it has a fixed address. Throws Error.
std::unique_ptr<Job> prepare(tensor::Model input, Options options);

}  // namespace onnxsat::optimizer
