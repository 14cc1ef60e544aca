#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "egraph/ids.h"

namespace onnxsat::egraph {

struct Storage;

// A rebuilt e-graph laid out for matching, for the engine's own files only. Each half is made when
// a search first needs it, by one counting sort, and lasts until the e-graph changes.
class SearchIndex {
 public:
  struct Row {
    std::uint32_t kind;
    NodeId node;
  };

  // Rows grouped by class, and within a class in order of kind and then of node.
  struct Table {
    [[nodiscard]] std::span<const Row> rows_of(ClassId eclass, std::uint32_t kind) const;

    std::vector<std::uint32_t> starts;
    std::vector<Row> rows;
    Stamp made_at = 0;
  };

  const Table& members(Storage& storage);
  const Table& parents(Storage& storage);

 private:
  Table members_;
  Table parents_;
};

}  // namespace onnxsat::egraph
