#pragma once

#include "verify/proof/instance.h"
#include "verify/proof/prove.h"

namespace onnxsat::verify {

// Looks for small sizes and data on which a claim fails, first where a proof did: `suspects` are
// the facts of those cases. What it returns has been run. `briefly`, it tries one size.
std::optional<Counterexample> find_counterexample(const tensor::Claim& claim, const Terms& suspects,
                                                  const ProveOptions& options,
                                                  bool briefly = false);

// Whether the operator table's formulas tell the sides apart at these sizes, on a few kinds of
// data. Nothing if the first side could not be computed on any.
std::optional<bool> differs_at(const Setting& setting, const Assignment& sizes);

// A graph without symbols or opaque nodes as a model. Throws Error if ONNX cannot spell it.
tensor::Model as_model(const tensor::Graph& graph);

}  // namespace onnxsat::verify
