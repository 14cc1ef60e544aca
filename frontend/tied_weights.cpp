#include "frontend/tied_weights.h"

#include <algorithm>
#include <cstring>
#include <ranges>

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
    if (!data || data->bytes().size() < kLeastTiedBytes || !is_float(data->element())) continue;
    if (readers[i].empty() || std::ranges::contains(graph.inputs, id)) continue;
    const auto looks_up = [&](std::uint32_t node) {
      return graph.nodes[node].op.is_opaque("Gather");
    };
    const bool is_table = data->sizes().size() == 2 && std::ranges::any_of(readers[i], looks_up);
    (is_table ? tables : factors).push_back(id);
  }
  for (const auto [factor, table] : std::views::cartesian_product(factors, tables)) {
    if (!graph[factor].data) continue;
    const tensor::Tensor copy = graph[factor].data.value();
    const tensor::Tensor original = graph[table].data.value();
    tensor::Node node{.inputs = {table}, .outputs = {factor}};
    if (copy.count() != original.count()) continue;
    if (is_transpose_of(original, copy)) {
      node.op = {.type = "Transpose", .attributes = {{"perm", tensor::Terms{1, 0}}}};
    } else if (original.reshaped(copy.sizes()) == copy) {
      node.op = {.type = "Reshape"};
      node.inputs.push_back(graph.add_constant(tensor::Tensor::list(copy.sizes())));
    } else {
      continue;
    }
    graph[factor].data.reset();
    graph.nodes.insert(graph.nodes.begin(), std::move(node));
  }
}

}  // namespace onnxsat::frontend
