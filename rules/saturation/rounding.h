#pragma once

// Keeps rules that change rounding away from values whose every bit is needed. A rule is proved
// over the reals, so which rules those are is read off their two sides.

#include <span>

#include "rules/saturation/attempt.h"

namespace onnxsat::rules {

// Whether the right side gives the left side's very bits. The first values of `right` are the
// steps.
bool rounds_alike(const Variant& left, const tensor::Graph& right);

// Whether a side does integer arithmetic, which wraps where proofs assume that it does not, and a
// side divides, orders or converts integers, which would show it.
bool may_show_wrapping(const Variant& left, const tensor::Graph& right);

// Whether the model relies on the last bit of what an e-node computes.
bool needs_its_bits(const TensorEGraph& graph, NodeId node);

// By step: whether it is an operator whose work the right side does anew, and does not just read.
std::vector<bool> replaced_steps(const Variant& left, const tensor::Graph& right);

// Asks of the right side's e-classes, by value, what the model asks of the roots. Those from
// `first_new` on were made for it. False if the results may not be merged.
bool hand_down_demands(TensorEGraph& graph, const Replacement& replacement,
                       std::span<const ClassId> classes, std::size_t first_new);

}  // namespace onnxsat::rules
