#pragma once

// Saturation beside the same rules and costs as ordered passes.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "optimizer/compare/passes.h"
#include "optimizer/explain/regions.h"

namespace onnxsat::optimizer {

using Order = std::vector<std::string>;

struct CompareOptions {
  // Orders of groups that the user names.
  std::vector<Order> named;
  // How many orders to draw, or all if there are no more than that. By default a few dozen, and
  // fewer for a large model.
  std::optional<std::int64_t> sample;
  // Every order. It is an Error if there are too many.
  bool all = false;
  std::uint64_t seed = 0;
  // How often a pipeline repeats its order, at most.
  int rounds = 3;
};

// Throws Error for a named pass that is not a group in use, or an objective other than latency.
void check_comparable(const CompareOptions& wanted, const Options& options);

enum class OrderKind : std::uint8_t { conventional, named, sampled, tuned };
std::string_view to_string(OrderKind kind);

struct Pipeline {
  Order passes;
  OrderKind kind;
  Policy policy;
  Passes::State result;
  // Modelled microseconds.
  double cost;
  // By pass.
  std::vector<Policy> policies;
};

// "affine, conv"; a tuned pipeline's passes come with their policies.
std::string to_string(const Pipeline& pipeline);

class Comparison {
 public:
  // Runs the pipelines, after check_comparable(). `plain` ran with Options::record, and must
  // outlive this. Throws Error.
  Comparison(const Optimization& plain, const CompareOptions& wanted);

  // If saturation ended dearer than the best pipeline, saturates again from that one's result.
  void seed();

  // The input's way through saturation alone.
  [[nodiscard]] const Optimization& plain() const { return *plain_; }
  // Null unless seed() had to.
  [[nodiscard]] const Optimization* seeded() const { return seeded_.get(); }
  [[nodiscard]] const Optimization& saturation() const { return seeded_ ? *seeded_ : *plain_; }
  [[nodiscard]] double original_cost() const { return plain_->before().estimate.total; }
  [[nodiscard]] double saturation_cost() const { return saturation().after().estimate.total; }

  // The groups whose rules match anywhere, in the conventional order. Only these are permuted.
  [[nodiscard]] const Order& groups() const { return groups_; }
  // Each order under each of kPolicies, the conventional order first; then the tuned ones.
  [[nodiscard]] const std::vector<Pipeline>& pipelines() const { return pipelines_; }
  [[nodiscard]] std::size_t order_count() const { return order_count_; }
  [[nodiscard]] bool tried_all_orders() const { return tried_all_orders_; }
  // The first of the cheapest.
  [[nodiscard]] const Pipeline& best() const;
  [[nodiscard]] bool saturation_wins() const;
  [[nodiscard]] bool saturation_loses() const;
  // Those of one policy, the cheapest first.
  [[nodiscard]] std::vector<double> costs(Policy policy) const;
  // One sentence on how saturation and the best pipeline differ.
  [[nodiscard]] std::string verdict() const;
  // The changes of saturation that the best pipeline did not make; none for a tie.
  [[nodiscard]] std::vector<Region> further() const;
  // The operators that only one of the two results has, as a sentence; empty for a tie.
  [[nodiscard]] std::string difference() const;
  // Nothing if computing its weights damages one.
  [[nodiscard]] std::optional<tensor::Model> model(const Pipeline& pipeline) const {
    return passes_->model(pipeline.result);
  }

 private:
  void run(const Order& order, OrderKind kind, int rounds);
  void run_sample(const CompareOptions& wanted);
  void tune(Policy start, int rounds);

  const Optimization* plain_;
  std::unique_ptr<Optimization> seeded_;
  std::unique_ptr<Passes> passes_;
  Order groups_;
  std::vector<Pipeline> pipelines_;
  std::size_t order_count_ = 0;
  bool tried_all_orders_ = false;
};

}  // namespace onnxsat::optimizer
