#include "optimizer/explain/draft.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <ranges>

namespace onnxsat::optimizer {
namespace {

using tensor::index_of;
using tensor::kAbsent;
using tensor::Tensor;
using tensor::ValueId;

// A larger constant is not read to see whether it is uniform.
constexpr std::int64_t kMostFilledElements = 1 << 16;
// Stand-ins start at different places in this much noise, so that they differ. Zeros follow it,
// whose pages are never touched.
constexpr std::size_t kNoiseBytes = 1 << 14;
constexpr std::size_t kAlignment = 8;

std::shared_ptr<char> noise(std::size_t bytes) {
  std::shared_ptr<char> buffer(static_cast<char*>(std::calloc(bytes + kNoiseBytes, 1)), std::free);
  if (!buffer) throw std::bad_alloc();
  std::uint32_t state = 1;
  for (std::size_t i = 0; i < kNoiseBytes; ++i) {
    state = state * 1664525 + 1013904223;
    // Such bytes are finite in every float type.
    buffer.get()[i] = static_cast<char>(0x30 | state >> 28);
  }
  return buffer;
}

// Drops the nodes that compute constants, and returns the values that then lack data.
std::vector<ValueId> cut_off_constants(tensor::Graph& graph, const std::vector<bool>& constant) {
  std::vector<bool> needed(graph.values.size());
  for (const tensor::Output& output : graph.outputs) needed[index_of(output.value)] = true;
  const auto is_needed = [&](ValueId id) { return id != kAbsent && needed[index_of(id)]; };
  const auto is_replaceable = [&](ValueId id) {
    return !is_needed(id) || (constant[index_of(id)] && static_bytes(graph[id].type));
  };
  std::vector<ValueId> lacking;
  std::vector<tensor::Node> kept;
  for (tensor::Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::all_of(node.outputs, is_replaceable)) {
      std::ranges::copy_if(node.outputs, std::back_inserter(lacking), is_needed);
      continue;
    }
    for (const ValueId input : node.inputs) {
      if (input != kAbsent) needed[index_of(input)] = true;
    }
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  return lacking;
}

}  // namespace

Draft draft_of(rules::Extracted extracted, const rules::TensorEGraph& egraph) {
  Draft draft{std::move(extracted.graph), std::move(extracted.constant)};
  for (const rules::ClassId eclass : extracted.classes) {
    const auto& constant = egraph.fact(eclass).constant;
    draft.uniform.push_back(constant ? constant->uniform : std::nullopt);
  }
  return draft;
}

tensor::Graph with_stand_ins(const Draft& draft) {
  tensor::Graph graph = draft.graph;
  const std::vector<ValueId> lacking = cut_off_constants(graph, draft.constant);
  const auto bytes_of = [&](ValueId id) {
    return static_cast<std::size_t>(static_bytes(graph[id].type).value_or(0));
  };
  std::size_t largest = 0;
  for (const ValueId id : lacking) largest = std::max(largest, bytes_of(id));
  const std::shared_ptr<char> buffer = noise(largest);
  std::size_t offset = 0;
  for (const ValueId id : lacking) {
    const tensor::TensorType& type = graph[id].type;
    const Tensor::Sizes sizes = to_integers(type.shape.value()).value();
    offset = (offset + kAlignment) % (kNoiseBytes / 2);
    Tensor data(type.element, sizes, {buffer.get() + offset, bytes_of(id)}, buffer);
    const auto& uniform = draft.uniform[index_of(id)];
    if (uniform && data.count() <= kMostFilledElements)
      data = Tensor::from_scalars(type.element, sizes, std::vector(data.count(), *uniform));
    graph[id].data = std::move(data);
  }
  remove_dead_nodes(graph);
  return graph;
}

Draft draft_of(const Search& search) {
  return draft_of(search.snapshot().extract(search.selection().choices), search.egraph());
}

cost::Context given_context(const Optimization& optimization) {
  cost::Context context = optimization.options().context;
  if (optimization.options().inputs.empty()) return context;
  const tensor::Terms readable = frontend::readable_sizes(optimization.before().graph);
  std::erase_if(context.sizes, [&](const auto& size) {
    return !std::ranges::contains(readable, size.first, &tensor::Term::name);
  });
  return context;
}

double written_cost(const Draft& draft, const Optimization& optimization) {
  const Options& options = optimization.options();
  const tensor::Graph graph = with_stand_ins(draft);
  if (given_context(optimization).sizes == options.context.sizes) {
    const tensor::Model model = frontend::lower(graph, optimization.input(), options.dialect);
    return figures_of(model, options.context, {}, options.assumptions).estimate.total;
  }
  // Observed sizes lose their names in writing, and stand-ins cannot be run to observe them again.
  const tensor::Graph output = with_stand_ins(draft_of(optimization.search()));
  return optimization.after().estimate.total + cost::estimate(graph, options.context).total -
         cost::estimate(output, options.context).total;
}

}  // namespace onnxsat::optimizer
