#pragma once

// A model as values and nodes. It comes in two spellings. As read and as written, every node is
// opaque. In normal form, which is what rules, proofs and costs read, each node that the operator
// table can express is modelled, every value has its inferred type, and there is no Constant node.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tensor/op.h"

namespace onnxsat::tensor {

enum class ValueId : std::uint32_t {};
// An optional input or output that is left out.
constexpr ValueId kAbsent{UINT32_MAX};
constexpr std::size_t index_of(ValueId id) { return static_cast<std::size_t>(id); }

struct Value {
  // A wish, which may be empty or taken: the writer makes names unique, and only those of the main
  // graph's inputs and outputs are binding.
  std::string name;
  TensorType type;
  // A constant's value, or the default of a graph input.
  std::optional<Tensor> data;
  // Doc strings, metadata and the like, which only frontend/ reads. So too below.
  std::string extras;
};

struct Node {
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::string name;
  // The ONNX operator that a modelled node came from, such as Flatten for a Reshape. Lowering
  // goes back to it where it can.
  std::string spelling;
  std::string extras;
};

// Several outputs may name one value, or an input or a constant; the writer adds the Identity.
struct Output {
  std::string name;
  ValueId value;
  // As the file declares it, which is never taken as a fact.
  TensorType declared;
  std::string extras;
};

struct Graph {
  std::string name;
  std::vector<Value> values;
  // In topological order.
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  // In a body: the values that stand for the owning node's last `op.captures` inputs, in order.
  // All bodies of one node share that list. A body reads nothing else from outside.
  std::vector<ValueId> captures;
  std::vector<Output> outputs;
  // How many nodes that compute sizes at run time became attributes in normal form.
  int absorbed_nodes = 0;
  std::string extras;
  // In normal form: what the user vouches for about the sizes, and their terms do not show.
  Terms assumed;

  Value& operator[](ValueId id) { return values[index_of(id)]; }
  const Value& operator[](ValueId id) const { return values[index_of(id)]; }

  ValueId add_value(Value value);
  ValueId add_input(std::string input_name, TensorType type);
  ValueId add_constant(Tensor data, std::string constant_name = "");
  // Appends a modelled node, with defaults for the attributes and operands that are left out, and
  // gives its result the inferred type. Throws Error if the operands can never be valid.
  ValueId add(std::string_view type, std::vector<ValueId> operands,
              std::vector<Attribute> attributes = {});
  void add_output(std::string output_name, ValueId value);

  [[nodiscard]] std::vector<TensorType> types_of(std::span<const ValueId> ids) const;
};

struct Model {
  Graph graph;
  std::int64_t ir_version = 0;
  // By domain; the standard one is "".
  std::map<std::string, int> opsets;
  // Metadata, local functions and the like.
  std::string extras;
  // As read: how many of the main graph's initializers are not also inputs.
  int unlisted_initializers = 0;
};

// Nothing if the model does not import the standard domain.
std::optional<int> standard_opset(const Model& model);

constexpr std::uint32_t kNoProducer = UINT32_MAX;
// By value: the position of the node that computes it, or kNoProducer.
std::vector<std::uint32_t> producers(const Graph& graph);
// By value: the positions of the nodes that read it, once for each time they do.
std::vector<std::vector<std::uint32_t>> consumers(const Graph& graph);
// By value: whether it has data and is no input, or comes from such values alone by deterministic
// nodes that need no run-time size. What DequantizeLinear gives is not constant.
std::vector<bool> constant_values(const Graph& graph);

// Puts the nodes in topological order, moving as few as it can. If there is a cycle, it changes
// nothing and returns the position of a node on it.
std::optional<std::uint32_t> sort_nodes(Graph& graph);
// Drops the nodes that no output needs, and the data of unused constants. Ids stay valid.
void remove_dead_nodes(Graph& graph);
// With those of all bodies.
std::int64_t count_nodes(const Graph& graph);

// One node a line, for tests and messages.
std::string to_string(const Graph& graph);

}  // namespace onnxsat::tensor
