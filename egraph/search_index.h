#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "egraph/ids.h"
#include "egraph/large_vector.h"

namespace onnxsat::egraph {

struct Storage;

inline constexpr std::uint32_t kInlineChildren = 2;

struct StoredNode {
  std::uint32_t kind = 0;  // The operator and the number of children.
  Payload payload = 0;
  // The children; or, if they do not fit, their offset in `wide_children` and the node's hash.
  std::array<ClassId, kInlineChildren> cells{};
};

// A rebuilt e-graph laid out for matching, for the engine's own files only. Each table is made when
// a search first needs it, by one counting sort, and lasts until the e-graph changes.
class SearchIndex {
 public:
  // A copy of all that matching reads, so that it runs through memory in order.
  struct Row {
    StoredNode stored;
    NodeId node{};
    Stamp moved = 0;
  };

  // Rows grouped by class, and within a class in order of kind and then of node.
  struct Table {
    [[nodiscard]] std::span<const Row> rows_of(ClassId eclass, std::uint32_t kind) const {
      const Row* first = rows.data() + starts[index(eclass)];
      const Row* last = rows.data() + starts[index(eclass) + 1];
      if (first != last && first->stored.kind < kind) {
        first = std::partition_point(first, last,
                                     [&](const Row& row) { return row.stored.kind < kind; });
      }
      if (first != last && (last - 1)->stored.kind > kind) {
        last = std::partition_point(first, last,
                                    [&](const Row& row) { return row.stored.kind == kind; });
      }
      return {first, last};
    }

    LargeVector<std::uint32_t> starts;
    LargeVector<Row> rows;
    Stamp made_at = 0;
  };

  const Table& members(Storage& storage);
  const Table& parents(Storage& storage);

 private:
  Table members_;
  Table parents_;
};

}  // namespace onnxsat::egraph
