#pragma once

// From modelled nodes to ONNX's spelling. Each function appends nodes whose last one computes the
// given results, under the name of the node it stands for, or else makes the emitter refuse.

#include <span>

#include "frontend/normal/emitter.h"

namespace onnxsat::frontend {

// The node's bias may be left out.
void spell(Emitter& out, const tensor::Node& node);
// The part of spell() for fused and quantizing operators. Returns false for any other.
bool spell_fused(Emitter& out, const tensor::Node& node);
// The parts for operators without operands, and for Resize and Upsample.
void spell_generated(Emitter& out, const tensor::Node& node);
void spell_resize(Emitter& out, const tensor::Node& node);

using Slices = std::span<const tensor::Node* const>;
// Slices along different axes, each of the one before.
void spell_slices(Emitter& out, Slices chain);
// Slices of one value that cover an axis in order. Returns false, having added nothing, if the
// opset has no Split for them.
bool spell_split(Emitter& out, Slices parts);
// Whether a Slice of one entry, and a Reshape of it that drops that axis, can be a Gather.
bool can_be_gather(const Emitter& out, const tensor::Node& slice, const tensor::Node& reshape);
void spell_gather(Emitter& out, const tensor::Node& slice, const tensor::Node& reshape);

// Appends the operator that stands for `node`.
void finish_node(Emitter& out, const tensor::Node& node, std::string_view type,
                 std::vector<tensor::ValueId> inputs,
                 std::vector<tensor::Attribute> attributes = {});

}  // namespace onnxsat::frontend
