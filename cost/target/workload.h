#pragma once

// Values at their typical sizes. Costs are worked out on Alternatives; a Graph is the case with one
// way for each value.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cost/target/target.h"
#include "tensor/alternatives.h"
#include "tensor/graph.h"

namespace onnxsat::cost {

using Way = tensor::Alternatives::Way;
constexpr std::uint32_t kNoValue = tensor::Alternatives::kNoOperand;

struct WayId {
  std::uint32_t value = 0;
  std::uint32_t way = 0;
  auto operator<=>(const WayId&) const = default;
};

struct SizedTensor {
  // For a tuple, these three describe its first part.
  const tensor::TensorType* type = nullptr;
  std::vector<std::int64_t> sizes;
  double count = 1;
  double bytes = 0;
  bool constant = false;
  std::optional<double> uniform;
};

class Workload {
 public:
  // Both must outlive it.
  Workload(const tensor::Alternatives& alternatives, const Context& context);

  [[nodiscard]] const tensor::Alternatives& alternatives() const { return *alternatives_; }
  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(tensors_.size()); }
  [[nodiscard]] const SizedTensor& operator[](std::uint32_t value) const { return tensors_[value]; }
  [[nodiscard]] const Way& way(WayId id) const {
    return alternatives_->values[id.value].ways[id.way];
  }
  // The way of the input model. That of an input or a constant counts as such.
  [[nodiscard]] std::optional<WayId> original_way(std::uint32_t value) const;
  // The values that the roots need through the original ways, operands first.
  [[nodiscard]] const std::vector<std::uint32_t>& original_order() const { return original_order_; }
  // The values that the roots can need, operands first as far as cycles allow.
  [[nodiscard]] std::vector<std::uint32_t> full_order() const { return post_order(false); }

  // The bytes of the constants that the original ways read.
  [[nodiscard]] double weight_bytes() const { return weight_bytes_; }
  // A term's value at the typical sizes.
  [[nodiscard]] std::optional<tensor::Scalar> evaluate(tensor::Term term) const;
  [[nodiscard]] const std::map<std::string, std::int64_t>& assumed_sizes() const {
    return assumed_;
  }

 private:
  [[nodiscard]] std::vector<std::uint32_t> post_order(bool original_only) const;
  [[nodiscard]] const SizedTensor* largest_operand(std::uint32_t value) const;
  void measure(std::uint32_t value);
  std::vector<std::int64_t> sizes_of(const tensor::TensorType& type, const SizedTensor* operand);

  const tensor::Alternatives* alternatives_;
  const Context* context_;
  std::vector<SizedTensor> tensors_;
  std::vector<std::uint32_t> original_order_;
  std::map<std::string, std::int64_t> assumed_;
  double weight_bytes_ = 0;
};

// A graph with one way for each value, and with tuples after the graph's own values. It points into
// the graph. With `fold`, whatever is computed from constants alone is a constant.
struct SingleWays {
  tensor::Alternatives alternatives;
  // By node: the value or the tuple that it computes.
  std::vector<std::uint32_t> results;
};
SingleWays single_ways(const tensor::Graph& graph, bool fold);

}  // namespace onnxsat::cost
