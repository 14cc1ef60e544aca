#include "egraph/search_index.h"

#include <numeric>

#include "egraph/storage.h"

namespace onnxsat::egraph {
namespace {

// `for_each_key(node, visit)` visits the classes under which a node is to be filed.
template <typename ForEachKey>
void fill(SearchIndex::Table& table, Storage& s, const ForEachKey& for_each_key) {
  const auto for_each_entry = [&](const auto& visit) {
    for (std::uint32_t kind = 0; kind < s.kinds.size(); ++kind) {
      for (const NodeId node : s.live_nodes(kind)) {
        for_each_key(node, [&](ClassId eclass) { visit(eclass, node); });
      }
    }
  };
  // Counted two places to the right, so that filing moves each start into its final place.
  table.starts.assign(s.nodes.size() + 2, 0);
  for_each_entry([&](ClassId eclass, NodeId) { ++table.starts[index(eclass) + 2]; });
  std::partial_sum(table.starts.begin(), table.starts.end(), table.starts.begin());
  table.rows = LargeVector<SearchIndex::Row>();  // Freed first, to keep the peak low.
  table.rows.resize(table.starts.back());
  for_each_entry([&](ClassId eclass, NodeId node) {
    const std::uint32_t row = table.starts[index(eclass) + 1]++;
    table.rows[row] = {s.nodes[index(node)], node, s.states[index(node)].moved};
  });
  table.made_at = s.clock;
}

}  // namespace

const SearchIndex::Table& SearchIndex::members(Storage& storage) {
  if (members_.made_at != storage.clock) {
    fill(members_, storage,
         [&](NodeId node, const auto& visit) { visit(storage.class_of_live(node)); });
  }
  return members_;
}

const SearchIndex::Table& SearchIndex::parents(Storage& storage) {
  if (parents_.made_at != storage.clock) {
    std::vector<ClassId> distinct;
    fill(parents_, storage, [&](NodeId node, const auto& visit) {
      const std::span<const ClassId> children = storage.node(node).children;
      distinct.assign(children.begin(), children.end());
      std::ranges::sort(distinct);
      std::for_each(distinct.begin(), std::ranges::unique(distinct).begin(), visit);
    });
  }
  return parents_;
}

}  // namespace onnxsat::egraph
