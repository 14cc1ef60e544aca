#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "extract/problem.h"

namespace onnxsat::extract {

enum class Method : std::uint8_t {
  kExact,   // stops at the optimum or at a limit, with a proved lower bound
  kGreedy,  // local search alone; its bound is weak
};

struct Options {
  Method method = Method::kExact;
  // Scales the counts that limit the search. Counts, unlike seconds, let runs repeat.
  double effort = 1;
  // Seconds. When given, it replaces the counts as the exact method's limit.
  std::optional<double> time_limit;
};

struct Selection {
  Choices choices;             // a node for exactly the classes that the roots need
  std::vector<ClassId> order;  // those classes, children first
  double cost = 0;
  std::int64_t bytes = 0;
  double lower_bound = 0;  // no valid selection within the budget is cheaper

  // The proved distance from the optimum, as a fraction of the cost.
  [[nodiscard]] double gap() const { return cost > 0 ? (cost - lower_bound) / cost : 0; }
};

// The cheapest selection found. Throws Error if the problem is malformed or none is found.
Selection extract(const Problem& problem, const Options& options = {});

// Up to `count` distinct selections: extract()'s first, then by rising cost. Each of the others is
// the cheapest that does without one of the first's most valuable departures from the original
// nodes (or, once those run out, one of its other choices), so it may be dearer than the start.
// All keep to the budget and carry the first's lower bound.
std::vector<Selection> extract_variants(const Problem& problem, std::size_t count,
                                        const Options& options = {});

// Checks and prices the part of `choices` that the roots reach; the lower bound is left at 0.
// Throws Error on a missing, misplaced or unusable node or a cycle. The budget is not checked.
Selection evaluate(const Problem& problem, const Choices& choices);

}  // namespace onnxsat::extract
