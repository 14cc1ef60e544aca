#pragma once

// What the ONNX library knows about opaque operators. Nothing here throws.

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::frontend {

// The newest opset of the standard domain.
int newest_opset();
// The opset in which the operator last changed, as of `opset`; 0 if it does not exist there.
int since_version(std::string_view type, int opset, std::string_view domain = "");
// Whether the standard operator, at that opset, takes a tensor of `element` as that input.
bool accepts_element(std::string_view type, int opset, int input, tensor::ElementType element);

// From a standard operator, so that two spellings of it compare equal.
void drop_default_attributes(tensor::Op& op, int opset);

struct Operand {
  // False for an optional input that is left out.
  bool present = true;
  tensor::TensorType type;
  // If it is a constant.
  std::optional<tensor::Tensor> data;
};

// How much of an inferred shape is a fact; the rest is a hint.
enum class Certainty : std::uint8_t { nothing, rank, batch_and_channels, sizes };

struct InferredType {
  tensor::ElementType element = tensor::ElementType::undefined;
  // Nothing if the rank is unknown. A dimension is a number, one of the operands' terms, or
  // unknown.
  std::optional<std::vector<std::optional<tensor::Term>>> shape;
  // As in TensorType. It never holds a shape.
  std::string other;
  Certainty certainty = Certainty::nothing;
};

// ONNX's own type and shape inference, a node at a time, under a model's opsets and with its local
// functions.
class TypeInference {
 public:
  explicit TypeInference(const tensor::Model& model);
  ~TypeInference();

  // One type for each of the node's `results`, saying nothing where inference fails. `operands`
  // end with the node's captures. A node with bodies gets element types alone.
  [[nodiscard]] std::vector<InferredType> infer(const tensor::Op& op,
                                                std::span<const Operand> operands,
                                                std::size_t results) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A graph of opaque nodes that does at opset `to` what one standard node does at `from`, or nothing
// if there is no known way. Its inputs are the operands, one each (absent ones too, unused), and
// its outputs are the results. Bodies are left as they are, for the caller to convert.
std::optional<tensor::Graph> convert_node(const tensor::Op& op, std::span<const Operand> operands,
                                          std::size_t results, int from, int to);

}  // namespace onnxsat::frontend
