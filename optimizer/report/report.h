#pragma once

// One page on an optimization, with no script and nothing to fetch.

#include <optional>
#include <string>
#include <vector>

#include "optimizer/compare/comparison.h"
#include "optimizer/explain/rule_table.h"

namespace onnxsat::optimizer {

// One form of the model, to be listed beside the others.
struct Contender {
  std::string name;
  // Modelled microseconds.
  double cost = 0;
  // Its latency in ONNX Runtime as a fraction of the input's, if it was timed.
  std::optional<double> measured;
  bool is_best_order = false;
};

// What the timings say of saturation, which is last, against the best order. Empty unless both
// were timed.
std::string measured_verdict(std::span<const Contender> contenders);

struct ReportContents {
  std::string model_name;
  // It ran with Options::record.
  const Optimization* optimization;
  std::vector<GroupRow> groups;
  // Null if orders were not compared.
  const Comparison* comparison = nullptr;
  std::vector<Contender> contenders;
  // The output's latency as a fraction of the input's, if it was timed.
  std::optional<double> measured;
};

std::string html_report(const ReportContents& contents);

}  // namespace onnxsat::optimizer
