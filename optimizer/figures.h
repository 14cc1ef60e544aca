#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "cost/model/estimate.h"
#include "runtime/session.h"

namespace onnxsat::optimizer {

// A model's size and modelled cost.
struct Figures {
  std::int64_t nodes = 0;
  std::int64_t bytes = 0;
  // How many nodes of each operator, with those of bodies.
  std::map<std::string, std::int64_t> operators;
  // The model in normal form, which is what `estimate` speaks of.
  tensor::Graph graph;
  cost::Estimate estimate;
  // The typical sizes that the estimate was given, by symbol.
  std::map<std::string, std::int64_t> sizes;
};

// That of the standard domain, or the newest if the model does not import it.
int opset_of(const tensor::Model& model);

// The context's opset is taken from the model. With `inputs`, it is run for the sizes that depend
// on data.
Figures figures_of(const tensor::Model& model, cost::Context context,
                   const runtime::NamedTensors& inputs = {},
                   std::span<const std::string> assumptions = {});

}  // namespace onnxsat::optimizer
