#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "cost/target/profile.h"
#include "cost/target/workload.h"

namespace onnxsat::cost {

// How much of each of a profile's rates something uses. Its time is linear in the rates.
using Usage = std::vector<std::pair<RateId, double>>;

// What decides a kernel's place and time: one operator, or a fused pattern taken as one.
struct Site {
  // As profiles know it. An operator of another domain is "domain.Type".
  std::string name;
  // Null for a pattern.
  const tensor::Op* op = nullptr;
  std::vector<std::uint32_t> operands;
  // The operator's way, or the pattern's last.
  WayId way;
};

// One or more ways that the runtime runs as one.
struct Kernel {
  // What patterns see.
  std::string name;
  std::vector<std::uint32_t> operands;
  // Operands first, so the last one gives the result.
  std::vector<WayId> ways;
  Site site;
  // Where it can run; empty for anywhere.
  std::vector<PlaceId> places;
  // Inputs that must have been written where it runs.
  std::vector<std::uint32_t> native;
  // Inner values that others may read too.
  std::vector<std::uint32_t> shared;
  // Work that fusion adds to the site's.
  Usage extra;
  bool forced = false;

  [[nodiscard]] std::uint32_t result() const { return ways.back().value; }
  [[nodiscard]] bool computes(std::uint32_t value) const;
};

// The way must have an operator.
Kernel kernel_of(WayId way, const Workload& workload);
// What it reads from outside, constants included, each once.
std::vector<std::uint32_t> inputs_of(const Kernel& kernel, const Workload& workload);

// The facts that hold of the whole model.
Facts model_facts(const Workload& workload);
void add_usage(const Time& time, const Scope& scope, Usage& usage);

}  // namespace onnxsat::cost
