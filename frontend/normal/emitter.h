#pragma once

// A graph in ONNX's spelling while it is being written, with the nodes that compute run-time sizes.

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "frontend/lower.h"
#include "frontend/normal/bodies.h"

namespace onnxsat::frontend {

// Empty if the limits allow the operator, which is in ONNX's spelling.
std::string why_not_allowed(const tensor::Op& op, const tensor::HardLimits& limits);

class Emitter {
 public:
  // `values` has the values, inputs and captures to start from, and no nodes.
  Emitter(tensor::Graph values, const Dialect& chosen);

  [[nodiscard]] int opset() const { return dialect.opset; }
  [[nodiscard]] bool supports(std::string_view type, tensor::ElementType element) const;
  [[nodiscard]] bool allows(std::string_view type) const { return dialect.limits.allows(type); }
  // Records why something cannot be written. Writing goes on, but its result means nothing.
  void refuse(std::string cause);

  // Appends an opaque node, and refuses a standard one that the dialect does not have.
  void append(tensor::Node node);
  // The same for a node with one new result.
  tensor::ValueId add(std::string_view type, std::vector<tensor::ValueId> inputs,
                      std::vector<tensor::Attribute> attributes, tensor::ElementType element);
  // Lets a value that is there already stand for a node's result.
  void alias(const tensor::Node& node, tensor::ValueId made);
  // The graph, without the nodes that nothing needs.
  tensor::Graph finish() &&;
  // Equal constants are one value.
  tensor::ValueId constant(const tensor::Tensor& data);
  // The first value that had the same data.
  tensor::ValueId first_equal(tensor::ValueId stored);

  // Sizes may be read from the shapes of these values too, until the next call.
  void set_operands(std::vector<tensor::ValueId> operands);
  // From now on, sizes that cannot be had otherwise may be read from this value's shape.
  void offer_sizes(tensor::ValueId id);
  [[nodiscard]] bool can_compute(tensor::Term term) const;
  // A vector of int64.
  tensor::ValueId list(const tensor::Terms& terms);
  // An int64 or a bool, of rank 0 or else with the shape [1].
  tensor::ValueId number(tensor::Term term, bool scalar);
  // A symbol that number() computes as 0 to `count` - 1, along an axis with so many after it.
  tensor::Term positions(tensor::Term count, std::int64_t later_axes);

  tensor::Graph graph;
  Dialect dialect;
  // The first refusal; empty if there was none.
  std::string problem;

 private:
  struct Dimension {
    tensor::ValueId value;
    std::int64_t axis;
  };
  using Dimensions = std::unordered_map<tensor::Term, Dimension>;
  struct TermsOrder {
    bool operator()(const tensor::Terms& a, const tensor::Terms& b) const;
  };

  void note_dimensions(tensor::ValueId id, Dimensions& dimensions) const;
  void solve_for_symbol(tensor::Term size);
  [[nodiscard]] bool can_compute(tensor::Term term, int reach) const;
  [[nodiscard]] std::optional<Dimension> source_of(tensor::Term term) const;
  tensor::ValueId shape_of(tensor::ValueId id);
  tensor::ValueId gather_run(const tensor::Terms& terms);
  tensor::ValueId compute(tensor::Term term, bool scalar);
  tensor::ValueId combine(std::string_view type, std::span<const tensor::Term> terms, bool scalar,
                          tensor::ElementType element);
  tensor::ValueId compute_from_multiple(tensor::Term symbol, bool scalar);
  tensor::ValueId compute_sum(tensor::Term term, bool scalar);
  tensor::ValueId compute_choice(tensor::Term term, bool scalar);

  // Where dimensions can be read, from the most preferred place to the least.
  std::array<Dimensions, 3> places_;
  std::unordered_map<tensor::Tensor, tensor::ValueId, TensorHash> constants_;
  std::unordered_map<tensor::ValueId, tensor::ValueId> shapes_;
  std::unordered_map<tensor::ValueId, tensor::ValueId> aliases_;
  // By whether they are scalars.
  std::array<std::unordered_map<tensor::Term, tensor::ValueId>, 2> numbers_;
  std::map<tensor::Terms, tensor::ValueId, TermsOrder> lists_;
  std::unordered_set<tensor::Term> positions_;
  // By symbol: an operand's size that is a multiple of it and a number, for want of a better
  // source.
  std::unordered_map<tensor::Term, tensor::Term> multiples_;
};

}  // namespace onnxsat::frontend
