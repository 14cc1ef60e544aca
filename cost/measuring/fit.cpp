// Ridge regression with bounds, by coordinate descent. Reweighting makes the loss Huber's, so that
// one disturbed timing does not drag its neighbours.

#include "cost/measuring/fit.h"

#include <algorithm>
#include <cmath>

namespace onnxsat::cost {
namespace {

// Doubling a rate is as bad as this error on one observation.
constexpr double kPriorError = 0.03;
// Errors beyond this count linearly.
constexpr double kUsualError = 0.05;
// A rate never falls below this share of its prior, so that the next fit can raise it again.
constexpr double kLeastShare = 0.02;
constexpr int kReweightings = 8;
constexpr int kSweeps = 300;

double median_ratio(std::span<const Observation> observations, std::span<const double> rates) {
  std::vector<double> ratios;
  for (const Observation& observation : observations) {
    const double predicted = predict(observation.usage, rates);
    if (predicted > 0) ratios.push_back(observation.microseconds / predicted);
  }
  std::ranges::sort(ratios);
  return ratios.empty() ? 1 : ratios[ratios.size() / 2];
}

}  // namespace

double predict(const Usage& usage, std::span<const double> rates) {
  double time = 0;
  for (const auto& [rate, amount] : usage) time += rates[rate] * amount;
  return time;
}

std::vector<double> fit_rates(std::span<const Observation> observations,
                              std::span<const double> prior) {
  const double speed = median_ratio(observations, prior);
  // The unknowns are factors on the scaled prior. By rate: its share of each observation's time.
  std::vector<std::vector<std::pair<std::size_t, double>>> columns(prior.size());
  std::vector<double> errors(observations.size(), -1);
  for (std::size_t row = 0; row < observations.size(); ++row) {
    for (const auto& [rate, amount] : observations[row].usage) {
      const double share = speed * prior[rate] * amount / observations[row].microseconds;
      if (columns[rate].empty() || columns[rate].back().first != row) {
        columns[rate].emplace_back(row, 0);
      }
      columns[rate].back().second += share;
      errors[row] += share;
    }
  }
  std::vector<double> factors(prior.size(), 1);
  std::vector<double> weights(observations.size(), 1);
  for (int step = 1; step <= kReweightings * kSweeps; ++step) {
    for (std::size_t rate = 0; rate < prior.size(); ++rate) {
      // The pull weakens with distance: on another machine, one kernel may be far slower.
      double curvature = kPriorError * kPriorError / std::max(factors[rate], 1.0);
      double slope = curvature * (factors[rate] - 1);
      for (const auto& [row, share] : columns[rate]) {
        slope += weights[row] * share * errors[row];
        curvature += weights[row] * share * share;
      }
      const double change = std::max(-slope / curvature, kLeastShare - factors[rate]);
      factors[rate] += change;
      for (const auto& [row, share] : columns[rate]) errors[row] += share * change;
    }
    for (std::size_t row = 0; row < errors.size() && step % kSweeps == 0; ++row) {
      weights[row] = kUsualError / std::max(std::abs(errors[row]), kUsualError);
    }
  }
  for (std::size_t rate = 0; rate < prior.size(); ++rate) factors[rate] *= speed * prior[rate];
  return factors;
}

}  // namespace onnxsat::cost
