// Latency on a shared machine drifts by more than the differences that we look for. So two models
// run in short pairs, and the result is the median of the pairs' ratios. Whichever runs first in a
// pair has just run and has warmer caches, so pairs come in both orders. Sessions are rebuilt
// between rounds, because where a session's buffers land in memory biases all of its runs.

#include "runtime/timing.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "io/error.h"
#include "runtime/isolation.h"

namespace onnxsat::runtime {
namespace {

// Spent on measuring, over all rounds. Each round takes a few samples whatever this says.
constexpr double kComparisonSeconds = 2;
// Another runtime may compile a model for long, so it loads each only once in either order.
constexpr int kLinkedRounds = 4;
constexpr int kOtherRounds = 2;
constexpr double kLeastSampleSeconds = 0.002;
constexpr std::size_t kLeastSamplesPerRound = 2;
// Below what a clock can tell.
constexpr double kInstant = 1e-7;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

// Returns how many runs take so long. The memory plan is only in place from the second run on.
int warm_up(TimedModel& model, double seconds) {
  model.time(1);
  return static_cast<int>(seconds / std::max(model.time(1), 1e-6)) + 1;
}

double sample(TimedModel& model, int runs) {
  // Short models are timed with warm caches.
  if (runs > 1) model.time(1);
  return std::max(model.time(runs), kInstant);
}

void add_round(TimedModel& a, TimedModel& b, double seconds, std::vector<double>& ratios) {
  const int runs = std::max(warm_up(a, kLeastSampleSeconds), warm_up(b, kLeastSampleSeconds));
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  for (std::size_t taken = 0;
       taken < kLeastSamplesPerRound || std::chrono::steady_clock::now() < deadline; ++taken) {
    const double a_first = sample(a, runs);
    const double b_second = sample(b, runs);
    const double b_first = sample(b, runs);
    const double a_second = sample(a, runs);
    ratios.push_back(std::sqrt(b_second / a_first * (b_first / a_second)));
  }
}

// The linked runtime may crash on guessed inputs, so it works in a child process.
double safely(const Runner& runner, const std::function<double()>& measure) {
  if (!runner.is_linked()) return measure();
  const IsolatedResult result =
      run_isolated([&](std::atomic<int>& /*progress*/) { return fmt::to_string(measure()); });
  if (!result.crash.empty()) throw Error("timing", result.crash);
  return std::stod(result.answer);
}

}  // namespace

double latency_ratio(Runner& runner, const tensor::Model& a, const tensor::Model& b,
                     const NamedTensors& inputs, int threads) {
  return safely(runner, [&] {
    const int rounds = runner.is_linked() ? kLinkedRounds : kOtherRounds;
    std::vector<double> ratios;
    for (int round = 0; round < rounds; ++round) {
      const bool a_leads = round % 2 == 0;
      const auto first = runner.load(a_leads ? a : b, inputs, threads);
      const auto second = runner.load(a_leads ? b : a, inputs, threads);
      add_round(a_leads ? *first : *second, a_leads ? *second : *first, kComparisonSeconds / rounds,
                ratios);
    }
    return median(ratios);
  });
}

void try_out(Runner& runner, const tensor::Model& model, const NamedTensors& inputs, int threads) {
  safely(runner, [&] { return runner.load(model, inputs, threads)->time(1); });
}

double median_seconds(TimedModel& model, int samples) {
  const int runs = warm_up(model, kLeastSampleSeconds / 2);
  std::vector<double> times;
  while (std::ssize(times) < samples) times.push_back(std::max(model.time(runs), kInstant));
  return median(times);
}

}  // namespace onnxsat::runtime
