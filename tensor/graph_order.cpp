#include <boost/graph/depth_first_search.hpp>

#include "tensor/boost_graph.h"

namespace onnxsat::tensor {
namespace {

struct Ordering {
  std::vector<std::uint32_t> finished;
  std::optional<std::uint32_t> on_cycle;
};

class OrderingVisitor : public boost::default_dfs_visitor {
 public:
  explicit OrderingVisitor(Ordering& ordering) : ordering_(&ordering) {}
  void back_edge(Dependencies::edge_descriptor edge, const Dependencies& /*graph*/) {
    if (!ordering_->on_cycle) ordering_->on_cycle = edge.first;
  }
  void finish_vertex(std::uint32_t node, const Dependencies& /*graph*/) {
    ordering_->finished.push_back(node);
  }

 private:
  Ordering* ordering_;
};

}  // namespace

std::optional<std::uint32_t> sort_nodes(Graph& graph) {
  if (graph.nodes.empty()) return std::nullopt;
  Ordering ordering;
  std::vector<boost::default_color_type> colours(graph.nodes.size());
  boost::depth_first_search(Dependencies(graph), OrderingVisitor(ordering), colours.data());
  if (ordering.on_cycle) return ordering.on_cycle;
  std::vector<Node> sorted;
  sorted.reserve(graph.nodes.size());
  for (const std::uint32_t node : ordering.finished) sorted.push_back(std::move(graph.nodes[node]));
  graph.nodes = std::move(sorted);
  return std::nullopt;
}

}  // namespace onnxsat::tensor
