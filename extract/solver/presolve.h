#pragma once

#include <vector>

#include "extract/solver/priced_graph.h"

namespace onnxsat::extract {

// A part of a problem that can be solved alone, with classes and nodes numbered afresh.
struct Region {
  PricedGraph graph;
  std::vector<NodeId> sources;  // by node: its number in the whole problem
};

// An optimum of the whole is `settled` together with an optimum of each region.
struct Presolved {
  std::vector<NodeId> settled;  // the nodes of classes that have no choice left
  Price settled_price;          // what every selection pays outside the regions
  std::vector<Region> regions;
};

// A budget couples all the choices, so they must then stay in one region.
enum class Split : std::uint8_t { kIndependentRegions, kOneRegion };

// The roots must be computable.
Presolved presolve(PricedGraph graph, Split split);

}  // namespace onnxsat::extract
