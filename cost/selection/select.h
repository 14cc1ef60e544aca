#pragma once

// Chooses, from all the ways to compute a graph, those that are cheapest on a target.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cost/target/target.h"
#include "tensor/alternatives.h"

namespace onnxsat::cost {

enum class Objective : std::uint8_t { latency, memory };

struct SelectOptions {
  Objective objective = Objective::latency;
  // Whether to search for the optimum, or only greedily.
  bool exact = true;
  std::optional<double> time_limit;
  // The most that the chosen constants' `stored_bytes` may sum to. If the original ways need more,
  // that is the budget.
  std::optional<std::int64_t> byte_budget;
  // If set, whether a way may be chosen. Original ways always may.
  std::function<bool(std::uint32_t value, std::size_t way)> allows;
};

struct Selection {
  // One way for each value that the roots need, without a cycle.
  tensor::Choices choices;
  // These three speak of the selection problem, which adds small charges that break draws. Report
  // estimate()'s total as the cost.
  double cost = 0;
  double lower_bound = 0;
  double gap = 0;
  std::int64_t stored_bytes = 0;
};

Selection select(const tensor::Alternatives& alternatives, const Context& context,
                 const SelectOptions& options = {});

// Up to `count` distinct selections, select()'s first.
std::vector<Selection> select_several(const tensor::Alternatives& alternatives,
                                      const Context& context, std::size_t count,
                                      const SelectOptions& options = {});

// The priced problem that select() solves, as egraph-serialize JSON.
std::string priced_json(const tensor::Alternatives& alternatives, const Context& context,
                        const SelectOptions& options = {});

}  // namespace onnxsat::cost
