#pragma once

// Small integer inputs that steer an operator, such as a Pad's amounts or a Slice's ends. Each of
// their elements becomes a symbol, so that the node has a normal form and the proof covers them
// all.

#include <optional>
#include <set>

#include "tensor/claim.h"

namespace onnxsat::verify {

// Positions among a graph's inputs.
using SteeringInputs = std::set<std::size_t>;

// "pads[0]", "pads[1]"..., or just the name for a scalar. None unless the input could steer.
tensor::Terms element_symbols(const tensor::Value& input);
// Those for want of which a node of the normal form is opaque.
SteeringInputs steering_inputs(const tensor::Graph& normal);
// Makes a graph as read take the symbols in the place of those inputs.
void read_symbols_for(const SteeringInputs& inputs, tensor::Graph& graph);
// Records in the claim that the inputs hold their symbols, and applies its facts to those.
void tie_to_symbols(const SteeringInputs& inputs, tensor::Claim& claim);
// What the first graph of an instantiated claim needs an input to be, if it is tied so.
std::optional<tensor::Tensor> tied_value(const tensor::Graph& graph, tensor::ValueId input);

}  // namespace onnxsat::verify
