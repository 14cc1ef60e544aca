#pragma once

// The true cost of a graph in normal form: what the target's runtime would make of it, and how long
// that would take. Times are microseconds.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cost/target/target.h"
#include "tensor/graph.h"

namespace onnxsat::cost {

struct NodeCost {
  // A fused kernel's time goes to its main node; the others have none, and name that one.
  double time = 0;
  std::uint32_t kernel = 0;
  // Both empty for a node that is folded when the model loads.
  std::string device;
  std::string layout;
};

struct OperatorCost {
  std::string name;
  int kernels = 0;
  double time = 0;
};

// A change of layout, or a transfer between devices.
struct Conversion {
  tensor::ValueId value{};
  // As the profile names the two layouts or, for a transfer, the two devices.
  std::string from;
  std::string to;
  bool transfer = false;
  double time = 0;
};

struct Estimate {
  double total = 0;
  // The most bytes of activations that are alive at once, in the graph's node order.
  std::int64_t peak_memory = 0;
  // By position in Graph::nodes.
  std::vector<NodeCost> nodes;
  // Dearest first, conversions and transfers included; they sum to `total`.
  std::vector<OperatorCost> operators;
  std::vector<Conversion> conversions;
  // The dynamic dimensions that Context::sizes lacks, with the sizes that stood in for them.
  std::map<std::string, std::int64_t> assumed_sizes;
  // Those that the runtime cannot run on every input, where it places them.
  int failing_kernels = 0;
};

Estimate estimate(const tensor::Graph& graph, const Context& context);

// Reorders the nodes, if it finds an order with a lower peak of activation memory.
void order_for_memory(tensor::Graph& graph, const Context& context);

}  // namespace onnxsat::cost
