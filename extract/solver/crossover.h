#pragma once

#include <vector>

#include "extract/solver/priced_graph.h"

namespace onnxsat::extract {

// A set of classes whose choices can go from one solution's to another's, whatever the rest do.
struct Difference {
  std::vector<ClassId> classes;
  Price change;  // what the price grows by, at most

  void apply(const Choices& from, Choices& to) const {
    for (const ClassId id : classes) to[id] = from[id];
  }
};

// Any subset of these, applied to `base`, gives valid choices. Both arguments must be trimmed.
std::vector<Difference> differences(const PricedGraph& graph, const Choices& base,
                                    const Choices& other);

// The better side of each difference: no dearer than either.
Solution crossover(const PricedGraph& graph, const Choices& base, const Choices& other);

}  // namespace onnxsat::extract
