#include "extract/solver/linear_program.h"

#include <interfaces/highs_c_api.h>

#include <algorithm>
#include <cmath>

#include "io/error.h"

namespace onnxsat::extract {
namespace {

void check(HighsInt status) {
  if (status == kHighsStatusError) throw Error("extraction", "HiGHS rejected the integer program");
}

struct Watch {
  const Limits& limits;
  std::int64_t most_checks;
  std::int64_t checks = 0;
};

// HiGHS asks at fixed points of its search whether to stop, so the count of those repeats. Unlike a
// node limit, it also bounds the work at the root.
void count_check(int /*type*/, const char* /*message*/, const HighsCallbackDataOut* /*progress*/,
                 HighsCallbackDataIn* answer, void* data) {
  Watch& watch = *static_cast<Watch*>(data);
  ++watch.checks;
  const bool stop =
      watch.limits.timed() ? watch.limits.expired() : watch.checks > watch.most_checks;
  answer->user_interrupt = stop ? 1 : 0;
}

}  // namespace

LinearProgram::LinearProgram(std::span<const double> costs)
    : highs_(Highs_create(), Highs_destroy), columns_(static_cast<int>(costs.size())) {
  void* highs = highs_.get();
  check(Highs_setBoolOptionValue(highs, "output_flag", 0));
  check(Highs_setIntOptionValue(highs, "threads", 1));
  check(Highs_setIntOptionValue(highs, "random_seed", 0));
  check(Highs_setDoubleOptionValue(highs, "mip_rel_gap", 0));
  // The caller rounds relaxations itself, and faster. Older versions lack these options.
  for (const char* heuristic :
       {"mip_heuristic_run_rins", "mip_heuristic_run_rens", "mip_heuristic_run_root_reduced_cost",
        "mip_heuristic_run_feasibility_jump"}) {
    Highs_setBoolOptionValue(highs, heuristic, 0);
  }
  const std::vector<double> zeros(costs.size(), 0);
  const std::vector<double> ones(costs.size(), 1);
  check(Highs_addCols(highs, columns_, costs.data(), zeros.data(), ones.data(), 0, nullptr, nullptr,
                      nullptr));
}

void LinearProgram::add_rows(std::span<const Row> rows) {
  std::vector<double> lower;
  std::vector<double> upper;
  std::vector<HighsInt> starts;
  std::vector<HighsInt> columns;
  std::vector<double> coefficients;
  for (const Row& row : rows) {
    lower.push_back(row.lower);
    upper.push_back(row.upper);
    starts.push_back(static_cast<HighsInt>(columns.size()));
    columns.insert(columns.end(), row.columns.begin(), row.columns.end());
    coefficients.insert(coefficients.end(), row.coefficients.begin(), row.coefficients.end());
  }
  check(Highs_addRows(highs_.get(), static_cast<HighsInt>(rows.size()), lower.data(), upper.data(),
                      static_cast<HighsInt>(columns.size()), starts.data(), columns.data(),
                      coefficients.data()));
}

void LinearProgram::fix(std::size_t column, double value) {
  check(Highs_changeColBounds(highs_.get(), static_cast<HighsInt>(column), value, value));
}

ProgramResult LinearProgram::run(const Limits& limits) {
  void* highs = highs_.get();
  Highs_zeroAllClocks(highs);
  check(Highs_setDoubleOptionValue(highs, "time_limit", limits.seconds_left()));
  ProgramResult result;
  // A numerical failure proves nothing, but the caller still has its own answer.
  if (Highs_run(highs) == kHighsStatusError) return result;
  result.optimal = Highs_getModelStatus(highs) == kHighsModelStatusOptimal;
  HighsInt status = kHighsSolutionStatusNone;
  Highs_getIntInfoValue(highs, "primal_solution_status", &status);
  if (status == kHighsSolutionStatusFeasible) {
    result.values.resize(columns_);
    result.reduced_costs.resize(columns_);
    Highs_getSolution(highs, result.values.data(), result.reduced_costs.data(), nullptr, nullptr);
  }
  result.optimal = result.optimal && !result.values.empty();
  return result;
}

ProgramResult LinearProgram::solve_relaxation(std::int64_t work, const Limits& limits) {
  void* highs = highs_.get();
  constexpr std::int64_t kMost = std::numeric_limits<int>::max();
  const std::int64_t most = limits.timed() ? kMost : std::clamp<std::int64_t>(work, 0, kMost);
  check(Highs_setIntOptionValue(highs, "simplex_iteration_limit", static_cast<HighsInt>(most)));
  ProgramResult result = run(limits);
  check(Highs_setIntOptionValue(highs, "simplex_iteration_limit", kMost));
  if (result.optimal) result.bound = Highs_getObjectiveValue(highs);
  HighsInt iterations = 0;
  Highs_getIntInfoValue(highs, "simplex_iteration_count", &iterations);
  result.work = iterations;
  return result;
}

ProgramResult LinearProgram::solve_integral(std::span<const double> start, std::int64_t work,
                                            const Limits& limits) {
  void* highs = highs_.get();
  const std::vector<HighsInt> integral(columns_, kHighsVarTypeInteger);
  check(Highs_changeColsIntegralityByRange(highs, 0, columns_ - 1, integral.data()));
  Highs_clearSolver(highs);
  if (!start.empty()) check(Highs_setSolution(highs, start.data(), nullptr, nullptr, nullptr));
  Watch watch{limits, work};
  check(Highs_setCallback(highs, count_check, &watch));
  check(Highs_startCallback(highs, kHighsCallbackMipInterrupt));
  ProgramResult result = run(limits);
  check(Highs_stopCallback(highs, kHighsCallbackMipInterrupt));
  if (!result.values.empty()) Highs_getDoubleInfoValue(highs, "mip_dual_bound", &result.bound);
  if (!std::isfinite(result.bound)) result.bound = 0;
  result.work = watch.checks;
  return result;
}

}  // namespace onnxsat::extract
