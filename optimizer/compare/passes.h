#pragma once

// The rules as an ordinary compiler would run them: one destructive pass for each group. A pass
// leaves one graph behind, and the forms that it replaced are gone.

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "optimizer/explain/draft.h"
#include "optimizer/optimize.h"

namespace onnxsat::optimizer {

enum class Policy : std::uint8_t {
  // Applies every match, to a fixed point.
  always,
  // Applies the matches, and short sequences of them, that lower the cost.
  cheaper,
  // Runs both, and keeps the first's result unless it is dearer.
  either,
  // Of a pipeline: each pass has its own policy, found by trial.
  tuned,
};
// Those that a single pass can have.
constexpr std::array kPolicies = {Policy::always, Policy::cheaper, Policy::either};
constexpr std::array kAllPolicies = {Policy::always, Policy::cheaper, Policy::either,
                                     Policy::tuned};
std::string_view to_string(Policy policy);
// "every match".
std::string_view describe(Policy policy);

// Runs passes on an optimization's main graph, with its rules, guards, costs and size budget. Many
// orders meet in the same graphs, so each pass runs once on each.
class Passes {
 public:
  // A graph that passes have made. 0 is the input.
  using State = std::size_t;

  explicit Passes(const Optimization& optimization);

  // Repeats the order until it changes nothing, `rounds` times at most. Returns the cheapest graph
  // that a round ended with.
  State run(std::span<const std::string> order, std::span<const Policy> policies, int rounds);
  State run(std::span<const std::string> order, Policy policy, int rounds) {
    return run(order, std::vector(order.size(), policy), rounds);
  }

  // Modelled microseconds, of the model as it would be written.
  double cost(State state);
  // With stand-ins for its weights.
  [[nodiscard]] tensor::Graph outline(State state) const;
  // With its weights computed. Nothing if that damages one.
  [[nodiscard]] std::optional<tensor::Model> model(State state) const;
  // Grows with the size of the graphs that passes have run on.
  [[nodiscard]] std::int64_t work() const { return work_; }

 private:
  struct Version {
    Draft draft;
    std::int64_t stored_bytes = 0;
    // Of the normal form, which is what passes decide by.
    double estimate = 0;
    std::optional<double> cost;
  };
  class Loaded;

  void hide_weights(Draft& draft);
  State add(const Loaded& loaded, const rules::Snapshot& snapshot, const tensor::Choices& choices);
  State pass(State state, const std::string& group, Policy policy);
  State apply_all(State state, std::span<const rules::Rule* const> rules);
  State apply_cheaper(State state, std::span<const rules::Rule* const> rules);
  [[nodiscard]] bool is_no_dearer(State a, State b) const;

  const Optimization& optimization_;
  const Options& options_;
  tensor::Terms readable_sizes_;
  std::int64_t byte_budget_;
  std::vector<tensor::Tensor> weights_;
  std::deque<Version> versions_;
  std::map<std::uint64_t, State> by_fingerprint_;
  std::map<std::tuple<State, std::string, Policy>, State> results_;
  std::int64_t work_ = 0;
};

}  // namespace onnxsat::optimizer
