#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "egraph/ids.h"

namespace onnxsat::egraph {

class Analysis;
struct Storage;

// An e-node. All three parts make its identity. `children` is a view: one that comes from an
// e-graph lasts until the next add or rebuild (and may be passed to that add).
struct Node {
  Op op = 0;
  Payload payload = 0;
  std::span<const ClassId> children;
};

struct Added {
  NodeId node;
  ClassId eclass;  // Canonical.
  bool is_new;
};

// An equality that already holds, and that a merge relies on.
struct Premise {
  NodeId from;
  NodeId to;
};

enum class Recording : std::uint8_t { kOff, kOn };

// A set of terms and a congruence over them. Merging is cheap and leaves the congruence open until
// the next rebuild. Every function takes any id of a class, and works before a rebuild too unless
// it says otherwise. Lists are copies, in increasing order of id, and leave out duplicate nodes.
// Reading fills caches, so an e-graph belongs to one thread at a time.
class EGraph {
 public:
  // `analysis` must outlive the e-graph. Recording is what `explain` needs.
  explicit EGraph(Analysis* analysis = nullptr, Recording recording = Recording::kOff);
  EGraph(EGraph&&) noexcept;
  EGraph& operator=(EGraph&&) noexcept;
  ~EGraph();

  // Finds the node, or adds it in a new class. If Analysis::make throws, nothing is added.
  Added add(Op op, Payload payload = 0, std::span<const ClassId> children = {});

  // Before a rebuild this may miss a node that only the open congruence makes equal.
  [[nodiscard]] std::optional<NodeId> lookup(Op op, Payload payload = 0,
                                             std::span<const ClassId> children = {}) const;

  // Returns whether the classes were distinct. The record joins founder(a) to founder(b), and
  // explanations go on to the premises; Derivation works those out for a match.
  bool merge(ClassId a, ClassId b, Reason reason = 0, std::span<const Premise> premises = {});
  bool merge(NodeId a, NodeId b, Reason reason = 0) {
    return merge(first_class(a), first_class(b), reason);
  }

  // Closes the congruence and brings the analysis to its fixed point. The cost follows what has
  // changed, not the size of the e-graph.
  void rebuild();
  [[nodiscard]] bool is_rebuilt() const;
  [[nodiscard]] bool is_recording() const;

  // Declares that the client changed the class's analysis data by itself. The next rebuild
  // propagates that, and incremental searches see it.
  void touch(ClassId eclass);

  [[nodiscard]] ClassId find(ClassId eclass) const;
  [[nodiscard]] ClassId class_of(NodeId node) const { return find(first_class(node)); }

  // After a rebuild the children are canonical, unless the node is a duplicate.
  [[nodiscard]] Node node(NodeId node) const;

  // When congruence makes two nodes the same, the older survives and the other is a duplicate.
  [[nodiscard]] NodeId survivor(NodeId node) const;

  [[nodiscard]] std::vector<ClassId> classes() const;
  [[nodiscard]] std::vector<NodeId> nodes(ClassId eclass) const;
  [[nodiscard]] std::vector<NodeId> nodes_with(Op op) const;
  // The size and the first entry of nodes(eclass), without the copy.
  [[nodiscard]] std::size_t node_count(ClassId eclass) const;
  [[nodiscard]] NodeId oldest_node(ClassId eclass) const;
  // The nodes that have the class as a child, each once. Complete only after a rebuild.
  [[nodiscard]] std::vector<NodeId> parents(ClassId eclass) const;

  [[nodiscard]] std::size_t class_count() const;
  [[nodiscard]] std::size_t node_count() const;  // Without duplicates.
  [[nodiscard]] std::size_t id_count() const;    // Every NodeId and ClassId is below this.

  // Grows with every new node, merge and touch.
  [[nodiscard]] std::uint64_t change_count() const;

  // For a rebuilt e-graph: a search `since` this stamp sees only what changes from here on.
  [[nodiscard]] Stamp now() const;

  // For the engine's own files.
  [[nodiscard]] Storage& storage() const { return *storage_; }

 private:
  std::unique_ptr<Storage> storage_;
};

}  // namespace onnxsat::egraph
