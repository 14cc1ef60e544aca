#pragma once

// A model made ready for the search, with all that stays the same from one try to the next.

#include <memory>

#include "optimizer/figures.h"
#include "optimizer/options.h"

namespace onnxsat::optimizer {

// The job at the sizes of one of its further runs.
struct Sample {
  // As Job has them.
  cost::Context context, given_context;
  double cost_before = 0;
};

struct Job {
  // With its initializers settled.
  tensor::Model input;
  // With the opset and the observed sizes filled in, and only the rules that can pay.
  Options options;
  // Without the sizes that were observed, whose symbols mean something in one graph only.
  cost::Context given_context;
  bool converts_opset = false;
  // The input cannot be the result: it is in another opset, or breaks the hard limits.
  bool must_rewrite = false;
  // How many initializers were inputs, and are now constants.
  int initializers_frozen = 0;
  Figures before;
  // The input in normal form.
  tensor::Graph graph;
  // What `graph` was priced at, guesses too.
  std::map<std::string, std::int64_t> all_sizes;
  std::vector<Sample> samples;
  // The most bytes that a result may have.
  std::int64_t size_limit = 0;

  [[nodiscard]] Figures figures(const tensor::Model& model) const {
    return figures_of(model, given_context, options.inputs, options.assumptions, all_sizes);
  }
  // The modelled cost in each of the `samples`.
  [[nodiscard]] std::vector<double> sample_costs(const tensor::Model& model) const;
  // A form of `graph` as it will be written. Throws BeyondLimits.
  [[nodiscard]] tensor::Model lowered(tensor::Graph form) const;
  // How much the constants of the main graph, or of a body, may grow.
  [[nodiscard]] std::int64_t spare_bytes() const;
  [[nodiscard]] std::int64_t spare_bytes(const tensor::Graph& body) const;
};

// Searches refer to the job, so it has a fixed address. Throws Error.
std::unique_ptr<Job> prepare(tensor::Model input, Options options);

}  // namespace onnxsat::optimizer
