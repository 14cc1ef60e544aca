#pragma once

// The only door to HiGHS.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "extract/solver/limits.h"

namespace onnxsat::extract {

// lower <= the sum of coefficient * column <= upper
struct Row {
  double lower = -kUnusable;
  double upper = kUnusable;
  std::vector<int> columns;
  std::vector<double> coefficients;

  void add(std::size_t column, double coefficient) {
    columns.push_back(static_cast<int>(column));
    coefficients.push_back(coefficient);
  }
};

struct ProgramResult {
  bool optimal = false;
  double bound = 0;
  std::vector<double> values;         // empty if no feasible point was found
  std::vector<double> reduced_costs;  // of a relaxation
  std::int64_t work = 0;              // simplex iterations, or branch-and-bound checks
};

// Minimizes over columns between 0 and 1, on one thread and with a fixed seed.
class LinearProgram {
 public:
  explicit LinearProgram(std::span<const double> costs);

  void add_rows(std::span<const Row> rows);
  void fix(std::size_t column, double value);

  // `work` applies unless the limits are timed.
  ProgramResult solve_relaxation(std::int64_t work, const Limits& limits);
  // `start` is a feasible point, or empty. No relaxation can be solved after this.
  ProgramResult solve_integral(std::span<const double> start, std::int64_t work,
                               const Limits& limits);

 private:
  ProgramResult run(const Limits& limits);

  std::unique_ptr<void, void (*)(void*)> highs_;
  int columns_;
};

}  // namespace onnxsat::extract
