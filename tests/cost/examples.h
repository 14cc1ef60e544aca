#pragma once

#include <algorithm>
#include <set>
#include <string>

#include "cost/measuring/benchmarks.h"
#include "cost/model/estimate.h"
#include "cost/selection/select.h"
#include "cost/target/workload.h"
#include "frontend/normalize.h"

namespace onnxsat::cost {

// Written as a Benchmark is.
inline tensor::Graph graph_of(const std::string& inputs, const std::string& nodes, int opset = 17) {
  return frontend::normalize(build_trial({inputs, nodes, opset}).model);
}

inline Context target(const std::string& name = "ort-cpu", int opset = 17) {
  static std::map<std::string, std::shared_ptr<const Profile>> loaded;
  if (!loaded.contains(name)) loaded[name] = load_profile(name);
  return {.profile = loaded[name], .opset = opset};
}

// ort-cpu as calibration leaves it for a runtime whose activations keep the blocked layout.
Context newer_runtime(int opset = 17);

inline int kernels_named(const Estimate& estimate, const std::string& name) {
  const auto found = std::ranges::find(estimate.operators, name, &OperatorCost::name);
  return found == estimate.operators.end() ? 0 : found->kernels;
}

// A graph in which a value named `v_new` is another way to compute `v`.
class Rewritten {
 public:
  Rewritten(const std::string& inputs, const std::string& nodes, int opset = 17);
  Rewritten(const Rewritten&) = delete;

  // The names of the values for which the selection takes the new way.
  [[nodiscard]] std::set<std::string> changed(const Selection& selection) const;
  [[nodiscard]] bool is_taken(const Context& context, const SelectOptions& options = {}) const {
    return !changed(select(alternatives, context, options)).empty();
  }

  tensor::Graph graph;
  tensor::Alternatives alternatives;
};

}  // namespace onnxsat::cost
