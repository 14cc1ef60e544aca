#pragma once

// Tests another optimizer on small models that are made from rules. See docs/audit.md.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "audit/finding.h"
#include "rules/language/rule.h"

namespace onnxsat::audit {

struct Options {
  // With {in} and {out}.
  std::string command;
  std::int64_t count = 0;
  std::uint64_t seed = 0;
  // By the clock: for one run of the command, and for the whole audit.
  std::optional<double> run_seconds;
  std::optional<double> seconds;
  // Hears of each finding as soon as it is confirmed.
  std::function<void(const Finding&)> found;
  std::function<void(std::int64_t tried)> progress;
};

struct Outcome {
  std::vector<Finding> findings;
  // How many probes were judged, how many of those the tool changed, and how many changes were
  // proved.
  std::int64_t tried = 0;
  std::int64_t changed = 0;
  std::int64_t proved = 0;
  // The changed probes that have a fault.
  std::int64_t faulty = 0;
  // Probes that themselves failed or were slow in ONNX Runtime. They count nowhere else.
  std::int64_t unjudged = 0;
  // Faults that showed among other probes, and not alone.
  std::int64_t unconfirmed = 0;
  int runs = 0;
  // If not empty, why fewer probes were made than were asked for.
  std::string stopped;
};

// Throws Error if the command cannot be started, or fails on a single Relu.
Outcome run_audit(std::span<const rules::Rule> rules, const Options& options);

}  // namespace onnxsat::audit
