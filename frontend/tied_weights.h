#pragma once

#include "tensor/graph.h"

namespace onnxsat::frontend {

// Exporters store a language model's embedding a second time, for the output. In a graph in ONNX's
// spelling, this makes that copy a Transpose or a Reshape of the first, which a runtime that folds
// constants undoes as it loads.
void store_tied_weights_once(tensor::Graph& graph);

}  // namespace onnxsat::frontend
