#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cost/model/estimate.h"
#include "frontend/lower.h"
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
// on data. A lowered model's values still have the types of the graph that it came from. With that
// graph's sizes as `source`, it is priced at the same ones, and is not run. `wanted` is as for
// frontend::normalize().
Figures figures_of(const tensor::Model& model, cost::Context context,
                   const runtime::NamedTensors& inputs = {},
                   std::span<const std::string> assumptions = {},
                   const std::map<std::string, std::int64_t>& source = {},
                   const std::optional<frontend::Dialect>& wanted = std::nullopt);

// The modelled time of the operators that no rule sees into, by name, dearest first. Those that
// the input lacks are a runtime's own, which rules wrote.
std::vector<cost::OperatorCost> unmodelled_costs(const Figures& figures, const Figures& input);

}  // namespace onnxsat::optimizer
