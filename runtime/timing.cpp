// Latency on a shared machine drifts by more than the differences that we look for. So two models
// run in short pairs, and the result is the median of the pairs' ratios. Whichever runs first in a
// pair has just run and has warmer caches, so pairs come in both orders. Sessions are rebuilt
// between rounds, because where a session's buffers land in memory biases all of its runs.

#include "runtime/timing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>

#include "io/error.h"
#include "runtime/isolation.h"

namespace onnxsat::runtime {
namespace {

constexpr double kLeastSampleSeconds = 0.002;
constexpr std::size_t kLeastSamplesPerRound = 2;
// Below what a clock can tell.
constexpr double kInstant = 1e-7;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

// Returns how many runs make a sample. The memory plan is only in place from the second run on.
int warm_up(Session& session, const NamedTensors& inputs) {
  session.time(inputs, 1);
  return static_cast<int>(kLeastSampleSeconds / std::max(session.time(inputs, 1), 1e-6)) + 1;
}

double sample(Session& session, const NamedTensors& inputs, int repeats) {
  // Short models are timed with warm caches.
  if (repeats > 1) session.time(inputs, 1);
  return std::max(session.time(inputs, repeats), kInstant);
}

// Calls `measure` until the round's time is up.
template <typename Measure>
std::vector<double> run_round(const TimingOptions& options, const Measure& measure) {
  const std::chrono::duration<double> length(options.seconds / std::max(options.rounds, 1));
  const auto deadline = std::chrono::steady_clock::now() + length;
  std::vector<double> results;
  while (results.size() < kLeastSamplesPerRound || std::chrono::steady_clock::now() < deadline) {
    results.push_back(measure());
  }
  return results;
}

LatencyComparison compare_here(const tensor::Model& a, const tensor::Model& b,
                               const NamedTensors& inputs, const TimingOptions& options) {
  std::vector<double> a_times;
  std::vector<double> b_times;
  std::vector<double> ratios;
  std::vector<double> round_ratios;
  for (int round = 0; round < std::max(options.rounds, 1); ++round) {
    const bool a_leads = round % 2 == 0;
    Session first(a_leads ? a : b, options.session);
    Session second(a_leads ? b : a, options.session);
    Session& a_session = a_leads ? first : second;
    Session& b_session = a_leads ? second : first;
    const int repeats = std::max(warm_up(a_session, inputs), warm_up(b_session, inputs));
    const auto take = [&](Session& session, std::vector<double>& times) {
      return times.emplace_back(sample(session, inputs, repeats));
    };
    const auto found = run_round(options, [&] {
      const double a_first = take(a_session, a_times);
      const double b_second = take(b_session, b_times);
      const double b_first = take(b_session, b_times);
      const double a_second = take(a_session, a_times);
      return std::sqrt(b_second / a_first * (b_first / a_second));
    });
    round_ratios.push_back(median(found));
    ratios.insert(ratios.end(), found.begin(), found.end());
  }
  return {median(a_times),
          median(b_times),
          median(ratios),
          std::ranges::min(round_ratios),
          std::ranges::max(round_ratios),
          static_cast<int>(a_times.size())};
}

}  // namespace

LatencyComparison compare_latency(const tensor::Model& a, const tensor::Model& b,
                                  const NamedTensors& inputs, const TimingOptions& options) {
  using Bytes = std::array<char, sizeof(LatencyComparison)>;
  const IsolatedResult result = run_isolated([&](std::atomic<int>& /*progress*/) {
    const auto bytes = std::bit_cast<Bytes>(compare_here(a, b, inputs, options));
    return std::string(bytes.begin(), bytes.end());
  });
  if (!result.crash.empty()) throw Error("timing", result.crash);
  Bytes bytes{};
  result.answer.copy(bytes.data(), bytes.size());
  return std::bit_cast<LatencyComparison>(bytes);
}

}  // namespace onnxsat::runtime
