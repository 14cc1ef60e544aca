#pragma once

#include <string>

#include "optimizer/search.h"

namespace onnxsat::optimizer {

// The e-graph for Graphviz: a cluster for each e-class, with the selection filled in.
std::string graphviz(const Search& search);

}  // namespace onnxsat::optimizer
