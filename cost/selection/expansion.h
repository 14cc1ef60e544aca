#pragma once

#include <string>
#include <vector>

#include "cost/selection/select.h"
#include "cost/target/workload.h"
#include "extract/egraph_json.h"

namespace onnxsat::cost {

// Alternatives as a problem for extract/, with what each of its nodes stands for.
struct Expansion {
  extract::NamedProblem named;
  // By node: the ways that it takes, operands first.
  std::vector<std::vector<WayId>> ways;
};

Expansion expand(const Workload& workload, const SelectOptions& options);

}  // namespace onnxsat::cost
