#pragma once

// A Graph as a Boost.Graph (a VertexListGraph and an IncidenceGraph), in flat arrays. A vertex is
// a node's position, and an edge leads from a node to one that computes an input of it.

#include <boost/graph/graph_traits.hpp>
#include <boost/iterator/counting_iterator.hpp>
#include <utility>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::tensor {

class Dependencies {
 public:
  using vertex_descriptor = std::uint32_t;
  using edge_descriptor = std::pair<std::uint32_t, std::uint32_t>;
  using vertex_iterator = boost::counting_iterator<std::uint32_t>;
  using out_edge_iterator = std::vector<edge_descriptor>::const_iterator;
  using directed_category = boost::directed_tag;
  using edge_parallel_category = boost::allow_parallel_edge_tag;
  struct traversal_category : boost::incidence_graph_tag, boost::vertex_list_graph_tag {};
  using vertices_size_type = std::uint32_t;
  using degree_size_type = std::size_t;

  explicit Dependencies(const Graph& graph) {
    const std::vector<std::uint32_t> producer = producers(graph);
    for (std::uint32_t node = 0; node < graph.nodes.size(); ++node) {
      for (const ValueId input : graph.nodes[node].inputs) {
        if (input == kAbsent || producer[index_of(input)] == kNoProducer) continue;
        edges_.emplace_back(node, producer[index_of(input)]);
      }
      ends_.push_back(static_cast<std::ptrdiff_t>(edges_.size()));
    }
  }

  static vertex_descriptor null_vertex() { return kNoProducer; }
  friend std::uint32_t num_vertices(const Dependencies& g) { return g.ends_.size() - 1; }
  friend auto vertices(const Dependencies& g) {
    return std::pair(vertex_iterator(0), vertex_iterator(num_vertices(g)));
  }
  friend auto out_edges(std::uint32_t node, const Dependencies& g) {
    return std::pair(g.edges_.begin() + g.ends_[node], g.edges_.begin() + g.ends_[node + 1]);
  }
  friend std::size_t out_degree(std::uint32_t node, const Dependencies& g) {
    return g.ends_[node + 1] - g.ends_[node];
  }

 private:
  std::vector<edge_descriptor> edges_;
  std::vector<std::ptrdiff_t> ends_ = {0};
};

}  // namespace onnxsat::tensor
