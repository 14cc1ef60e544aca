#pragma once

// Edits that put a specimen's graph among neighbours. Ids stay valid.

#include <functional>
#include <optional>
#include <string_view>

#include "tensor/graph.h"

namespace onnxsat::specimen {

// Adds nodes that read a value, and gives their result. May throw Error, as Graph::add does.
using Neighbour = std::function<tensor::ValueId(tensor::Graph&, tensor::ValueId)>;

std::optional<tensor::ValueId> value_named(const tensor::Graph& graph, std::string_view name);

void make_constant(tensor::Graph& graph, tensor::ValueId id, tensor::Tensor data);
// The input is computed from a new one of the same type, by a neighbour that keeps the type.
void put_before(tensor::Graph& graph, tensor::ValueId input, const Neighbour& neighbour);
// Each output goes through the neighbour.
void put_after(tensor::Graph& graph, const Neighbour& neighbour);

// op(x), and op(x, constant).
Neighbour unary(std::string_view op);
Neighbour with_constant(std::string_view op, tensor::Tensor constant);

// Gives the inputs and outputs distinct names that any tool can read.
void name_plainly(tensor::Graph& graph);

}  // namespace onnxsat::specimen
