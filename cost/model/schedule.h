#pragma once

#include <vector>

#include "cost/model/pricer.h"

namespace onnxsat::cost {

// One thing that the runtime does: a kernel, or a conversion.
struct Step {
  std::string name;
  Price price;
  PlaceId place = kHost;
  // A kernel's ways and the value that its main operator computes; no ways for a conversion.
  std::vector<WayId> ways;
  std::uint32_t value = 0;
  const ConversionRule* conversion = nullptr;
  std::optional<Overhead> overhead;
  // Positions of the steps, or of the inputs, whose results it reads; a view's own comes first.
  std::vector<std::size_t> reads;
  double bytes = 0;
  bool fails = false;
};

struct Schedule {
  // Graph inputs are steps without a name.
  std::vector<Step> steps;
  std::vector<std::size_t> outputs;
};

// What the runtime would run for a graph with one way for each value. `order` has the values that
// nodes compute, operands first.
Schedule schedule(const Workload& workload, const std::vector<std::uint32_t>& order);

// The most bytes that are alive at once.
double peak_bytes(const Schedule& schedule);

}  // namespace onnxsat::cost
