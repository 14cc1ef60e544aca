#pragma once

#include <cstdint>

namespace onnxsat::egraph {

// What an e-node computes, and its interned attributes. Both are the client's to number.
using Op = std::uint32_t;
using Payload = std::uint32_t;

// The client's number for the cause of a merge. Explanations hand it back.
using Reason = std::uint32_t;

// A point in an e-graph's history; see EGraph::now.
using Stamp = std::uint32_t;

// E-nodes are numbered from 0 in the order they were added, and keep their number for ever.
enum class NodeId : std::uint32_t {};

// An e-class has many ids, of which EGraph::find gives the canonical one.
enum class ClassId : std::uint32_t {};

constexpr std::uint32_t index(NodeId id) { return static_cast<std::uint32_t>(id); }
constexpr std::uint32_t index(ClassId id) { return static_cast<std::uint32_t>(id); }

// Every e-node starts in an e-class of its own, with the same number. So a ClassId, canonical or
// not, also names one definite term, which is what explanations speak of.
constexpr ClassId first_class(NodeId id) { return ClassId{index(id)}; }
constexpr NodeId founder(ClassId id) { return NodeId{index(id)}; }

}  // namespace onnxsat::egraph
