#pragma once

// The left sides: small connected pieces of a priced graph, each with one result.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cost/model/estimate.h"
#include "tensor/graph.h"

namespace onnxsat::discovery {

// A graph in normal form at its typical sizes, except that a dynamic size of 1 counts as 2, since
// no rule may rely on it. It refers to the graph.
class Survey {
 public:
  Survey(const tensor::Graph& surveyed, const std::map<std::string, std::int64_t>& typical_sizes);

  // Nothing unless each is known, and at least 1.
  [[nodiscard]] std::optional<std::vector<std::int64_t>> sizes(tensor::ValueId value) const;
  [[nodiscard]] std::optional<std::int64_t> number(tensor::Term term) const;
  // The one finite value of a float constant's elements.
  [[nodiscard]] std::optional<double> uniform(tensor::ValueId value) const;
  // Without a bias of zeros.
  [[nodiscard]] std::vector<tensor::ValueId> operands(const tensor::Node& node) const;

  const tensor::Graph& graph;
  std::vector<bool> constant;
  std::vector<std::uint32_t> producer;
  std::vector<std::vector<std::uint32_t>> readers;

 private:
  std::map<std::string, std::int64_t> sizes_;
};

struct Region {
  // Positions in the graph, ascending, so the last is the root.
  std::vector<std::uint32_t> nodes;
  // Other nodes that read nothing but the region's tensors, and so are free operands.
  std::vector<std::uint32_t> beside;
  // Those of both lists that the model computes whatever becomes of the root.
  std::vector<std::uint32_t> needed;
  // The same for regions that differ in their sizes only.
  std::string signature;
  // The modelled time of the nodes that are not needed: here, and in all regions like it.
  double cost = 0;
  double total_cost = 0;
  // It computes a tensor that is far larger than its result, so it may do needless work.
  bool narrows = false;
};

// The dearest region of each signature.
std::vector<Region> harvest(const Survey& survey, const cost::Estimate& estimate);

}  // namespace onnxsat::discovery
