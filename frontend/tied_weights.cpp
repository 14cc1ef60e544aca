#include "frontend/tied_weights.h"

#include <algorithm>
#include <cstring>

namespace onnxsat::frontend {
namespace {

// Smaller ones are not worth a node.
constexpr std::size_t kLeastTiedBytes = 1 << 16;

bool is_transpose_of(const tensor::Tensor& a, const tensor::Tensor& b) {
  constexpr std::int64_t kTile = 64;
  const std::int64_t rows = a.sizes()[0];
  const std::int64_t columns = a.sizes()[1];
  if (a.element() != b.element() || b.sizes() != tensor::Tensor::Sizes{columns, rows}) return false;
  const std::int64_t width = bits_of(a.element()) / 8;
  const char* first = a.bytes().data();
  const char* second = b.bytes().data();
  for (std::int64_t top = 0; top < rows; top += kTile) {
    for (std::int64_t column = 0; column < columns; ++column) {
      for (std::int64_t row = top; row < std::min(top + kTile, rows); ++row) {
        if (std::memcmp(first + (row * columns + column) * width,
                        second + (column * rows + row) * width, width) != 0) {
          return false;
        }
      }
    }
  }
  return true;
}

}  // namespace

void store_tied_weights_once(tensor::Graph& graph) {
  const auto readers = consumers(graph);
  std::vector<tensor::ValueId> tables;
  std::vector<tensor::ValueId> factors;
  for (std::uint32_t i = 0; i < graph.values.size(); ++i) {
    const tensor::ValueId id{i};
    const auto& data = graph[id].data;
    if (!data || data->sizes().size() != 2 || !is_float(data->element()) || readers[i].empty())
      continue;
    if (data->bytes().size() < kLeastTiedBytes || std::ranges::contains(graph.inputs, id)) continue;
    const auto is = [&](const char* type) {
      return [&, type](std::uint32_t reader) { return graph.nodes[reader].op.is_opaque(type); };
    };
    if (std::ranges::any_of(readers[i], is("Gather"))) tables.push_back(id);
    if (std::ranges::all_of(readers[i], is("MatMul"))) factors.push_back(id);
  }
  for (const tensor::ValueId factor : factors) {
    const auto table = std::ranges::find_if(tables, [&](tensor::ValueId id) {
      return is_transpose_of(graph[id].data.value(), graph[factor].data.value());
    });
    if (table == tables.end()) continue;
    graph[factor].data.reset();
    const tensor::Op swap{.type = "Transpose", .attributes = {{"perm", tensor::Terms{1, 0}}}};
    graph.nodes.insert(graph.nodes.begin(), {swap, {*table}, {factor}});
  }
}

}  // namespace onnxsat::frontend
