#pragma once

// The inside of an EGraph, for the engine's own files only.
//
// Everything is a flat array indexed by node id. A class's members and uses are linked lists
// threaded through such arrays, so a new node allocates nothing. A merge relabels the lighter
// class, so each member and each use is visited O(log n) times in all. A node's hash is a sum over
// its children, so that replacing one child takes constant time however many there are.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <queue>
#include <span>
#include <unordered_map>
#include <vector>

#include "egraph/egraph.h"
#include "egraph/node_table.h"
#include "egraph/proof_forest.h"
#include "egraph/search_index.h"

namespace onnxsat::egraph {

// An operator with a number of children.
struct Kind {
  Op op = 0;
  std::uint32_t arity = 0;
  Stamp latest = 0;  // No node of this kind has changed or moved since.
  bool has_duplicates = false;
  std::vector<NodeId> nodes;  // Duplicates linger; see Storage::live_nodes.
};

struct NodeState {
  NodeId twin{};  // Itself, unless it is a duplicate.
  std::uint32_t next_member = kNone;
  Stamp changed = 0;  // When its children, or the facts of its class or children, last changed.
  Stamp moved = 0;    // The same, or when it last came into another class.
};

struct ClassState {
  std::uint32_t first_member = kNone;
  std::uint32_t first_use = kNone;
  std::uint32_t weight = 1;  // Members and uses that it has ever had.
  bool awaits_modify = false;
  bool awaits_spreading = false;
  bool founder_awaits_remake = false;
};

// One child slot of one node.
struct Use {
  NodeId node;
  std::uint32_t slot;
  std::uint32_t next;
};

constexpr std::uint32_t mix(std::uint32_t high, std::uint32_t low) {
  std::uint64_t bits = ((std::uint64_t{high} << 32U) | low) * 0x9E3779B97F4A7C15ULL;
  bits ^= bits >> 32U;
  return static_cast<std::uint32_t>((bits * 0xD6E8FEB86659FD93ULL) >> 32U);
}

constexpr std::uint32_t hash_child(std::uint32_t slot, ClassId child) {
  return mix(~slot, index(child));
}

constexpr std::uint32_t hash_node(const Node& node) {
  std::uint32_t hash = mix(node.op, node.payload);
  for (std::uint32_t slot = 0; slot < node.children.size(); ++slot) {
    hash += hash_child(slot, node.children[slot]);
  }
  return hash;
}

struct Storage {
  [[nodiscard]] ClassId find(ClassId eclass) const {
    while (leaders[index(eclass)] != eclass) {
      eclass = leaders[index(eclass)];
    }
    return eclass;
  }

  // A node that is no duplicate points straight at its class.
  [[nodiscard]] ClassId class_of_live(NodeId id) const { return leaders[index(id)]; }

  [[nodiscard]] bool is_live(NodeId id) const { return states[index(id)].twin == id; }

  [[nodiscard]] const ClassId* children(const StoredNode& stored, std::uint32_t arity) const {
    return arity <= kInlineChildren ? stored.cells.data() : &wide_children[index(stored.cells[0])];
  }

  [[nodiscard]] Node node(NodeId id) const {
    const StoredNode& stored = nodes[index(id)];
    const Kind& kind = kinds[stored.kind];
    return {kind.op, stored.payload, {children(stored, kind.arity), kind.arity}};
  }

  [[nodiscard]] bool has_form(NodeId id, const Node& form) const {
    const Node own = node(id);
    if (own.op != form.op || own.payload != form.payload ||
        own.children.size() != form.children.size()) {
      return false;
    }
    for (std::size_t slot = 0; slot < own.children.size(); ++slot) {
      if (own.children[slot] != form.children[slot]) {
        return false;
      }
    }
    return true;
  }

  // The live node with exactly these child ids, or kNoNode.
  [[nodiscard]] NodeId lookup(const Node& form, std::uint32_t hash) const {
    return table.find(hash, [&](NodeId id) { return has_form(id, form); });
  }

  // kNone if the e-graph has never had such a node.
  [[nodiscard]] std::uint32_t find_kind(Op op, std::size_t arity) const;
  const std::vector<NodeId>& live_nodes(std::uint32_t kind);

  LargeVector<StoredNode> nodes;
  LargeVector<NodeState> states;
  LargeVector<ClassId> leaders;
  LargeVector<ClassState> classes;
  std::vector<ClassId> wide_children;
  LargeVector<Use> uses;
  std::vector<Kind> kinds;
  std::unordered_map<Op, std::vector<std::uint32_t>> kinds_of_op;
  std::array<std::uint32_t, 64> recent_kinds{};  // A cache in front of kinds_of_op.
  NodeTable table;

  // What the next rebuild has to do.
  std::vector<ClassId> absorbed;   // Their uses still name them.
  std::vector<ClassId> to_spread;  // Their facts have changed.
  std::vector<ClassId> to_modify;
  std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> to_remake;

  Analysis* analysis = nullptr;
  std::optional<ProofForest> proofs;
  SearchIndex search_index;
  std::vector<ClassId> scratch_children;

  std::size_t class_count = 0;
  std::uint64_t change_count = 0;
  std::uint64_t rebuilt_at_change = 0;
  Stamp clock = 1;
};

}  // namespace onnxsat::egraph
