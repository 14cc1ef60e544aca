#pragma once

#include "tensor/graph.h"

namespace onnxsat::frontend {

// Exporters store a language model's embedding twice, once transposed for the output. In a graph in
// ONNX's spelling, this makes the one that only MatMuls read a Transpose of the other, which a
// runtime that folds constants undoes as it loads.
void store_tied_weights_once(tensor::Graph& graph);

}  // namespace onnxsat::frontend
