#include "cost/target/workload.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "tensor/likely_size.h"

namespace onnxsat::cost {
namespace {

using tensor::Alternatives;

constexpr std::int64_t kAssumedLength = 128;
constexpr std::int64_t kAssumedImageSide = 224;
constexpr std::int64_t kAssumedChannels = 3;
constexpr std::int64_t kAssumedSelectionSize = 100;
// Keeps products of absurd sizes finite.
constexpr double kMostElements = 1e18;
constexpr double kStringBytes = 32;
// Only so small a constant is read to see whether it is uniform; profiles ask that of scalars.
constexpr std::int64_t kMostElementsRead = 4096;

bool mentions(std::string name, std::string_view word) {
  for (char& letter : name) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return name.contains(word);
}

std::int64_t guess_input_size(const std::string& name, std::size_t axis, std::size_t rank) {
  if (mentions(name, "batch")) return 1;
  if (mentions(name, "seq") || mentions(name, "len")) return kAssumedLength;
  if (axis == 0 && rank > 1) return 1;
  if (rank == 4) return axis == 1 ? kAssumedChannels : kAssumedImageSide;
  return kAssumedLength;
}

double count_of(const std::vector<std::int64_t>& sizes) {
  double count = 1;
  for (const std::int64_t size : sizes) {
    count = std::min(count * static_cast<double>(size), kMostElements);
  }
  return count;
}

// For a size that depends on data, or that inference lost. `before` are the sizes of earlier axes.
std::int64_t guess_computed_size(const SizedTensor& operand,
                                 const std::vector<std::int64_t>& before, std::size_t rank) {
  const bool selects = operand.type->element == tensor::ElementType::boolean;
  if (operand.sizes.size() == rank && !selects) return operand.sizes[before.size()];
  const double rest = operand.count / std::max(count_of(before), 1.0);
  return static_cast<std::int64_t>(std::clamp<double>(rest, 1, kAssumedSelectionSize));
}

double element_bytes(tensor::ElementType element) {
  if (element == tensor::ElementType::string) return kStringBytes;
  const int bits = tensor::bits_of(element);
  return bits > 0 ? bits / 8.0 : sizeof(float);
}

bool is_leaf(const Way& way) { return way.op == nullptr && way.operands.empty(); }

}  // namespace

Workload::Workload(const Alternatives& alternatives, const Context& context)
    : alternatives_(&alternatives), context_(&context), tensors_(alternatives.values.size()) {
  original_order_ = post_order(true);
  // A symbol is guessed where it first appears, so inputs go first.
  for (std::uint32_t value = 0; value < size(); ++value) {
    if (std::ranges::any_of(alternatives.values[value].ways, is_leaf)) measure(value);
  }
  for (const std::uint32_t value : original_order_) {
    measure(value);
    if (tensors_[value].constant) weight_bytes_ += tensors_[value].bytes;
  }
  for (const std::uint32_t value : full_order()) measure(value);
  for (std::uint32_t value = 0; value < size(); ++value) measure(value);
}

std::optional<WayId> Workload::original_way(std::uint32_t value) const {
  const auto& ways = alternatives_->values[value].ways;
  auto found = std::ranges::find_if(ways, is_leaf);
  if (found == ways.end()) found = std::ranges::find_if(ways, &Way::original);
  if (found == ways.end()) return std::nullopt;
  return WayId{value, static_cast<std::uint32_t>(found - ways.begin())};
}

std::optional<tensor::Scalar> Workload::evaluate(tensor::Term term) const {
  if (const auto integer = term.as_integer()) return *integer;
  const auto size_of = [this](tensor::Term symbol) -> std::optional<tensor::Scalar> {
    for (const auto* sizes : {&context_->sizes, &assumed_}) {
      if (const auto found = sizes->find(symbol.name()); found != sizes->end()) {
        return found->second;
      }
    }
    const tensor::Term hint = tensor::likely(symbol);
    return hint != symbol ? evaluate(hint) : std::int64_t{1};
  };
  return tensor::evaluate(term, {.symbol = size_of});
}

std::vector<std::uint32_t> Workload::post_order(bool original_only) const {
  std::vector<std::uint32_t> order;
  std::vector<bool> seen(size());
  // A value, and whether its operands are done.
  std::vector<std::pair<std::uint32_t, bool>> stack;
  for (const std::uint32_t root : alternatives_->roots) stack.emplace_back(root, false);
  while (!stack.empty()) {
    const auto [value, done] = stack.back();
    stack.pop_back();
    if (done) order.push_back(value);
    if (value == kNoValue || seen[value]) continue;
    seen[value] = true;
    stack.emplace_back(value, true);
    for (const Way& way : alternatives_->values[value].ways) {
      if (original_only && !way.original) continue;
      for (const std::uint32_t operand : way.operands) stack.emplace_back(operand, false);
    }
  }
  return order;
}

const SizedTensor* Workload::largest_operand(std::uint32_t value) const {
  const auto& ways = alternatives_->values[value].ways;
  if (ways.empty()) return nullptr;
  const Way* source = &way(original_way(value).value_or(WayId{value, 0}));
  if (source->output >= 0 && !source->operands.empty()) {
    const auto& tuple_ways = alternatives_->values[source->operands[0]].ways;
    if (!tuple_ways.empty()) source = &tuple_ways.front();
  }
  const auto weight = [](const SizedTensor& tensor) {
    return std::pair(!tensor.constant, tensor.count);
  };
  const SizedTensor* largest = nullptr;
  for (const std::uint32_t operand : source->operands) {
    if (operand == kNoValue || tensors_[operand].type == nullptr) continue;
    if (largest == nullptr || weight(tensors_[operand]) > weight(*largest)) {
      largest = &tensors_[operand];
    }
  }
  return largest;
}

std::vector<std::int64_t> Workload::sizes_of(const tensor::TensorType& type,
                                             const SizedTensor* operand) {
  if (!type.shape) return operand != nullptr ? operand->sizes : std::vector{kAssumedLength};
  const std::size_t rank = type.shape->size();
  std::vector<std::int64_t> sizes;
  for (const tensor::Term size : *type.shape) {
    for (const tensor::Term symbol :
         size.as_integer() ? tensor::Terms{} : symbols_of(tensor::likely(size))) {
      const std::string& name = symbol.name();
      if (context_->sizes.contains(name) || assumed_.contains(name)) continue;
      assumed_[name] = operand != nullptr ? guess_computed_size(*operand, sizes, rank)
                                          : guess_input_size(name, sizes.size(), rank);
    }
    const double typical = tensor::to_double(evaluate(size).value_or(std::int64_t{1}));
    sizes.push_back(static_cast<std::int64_t>(std::clamp(typical, 0.0, kMostElements)));
  }
  return sizes;
}

void Workload::measure(std::uint32_t value) {
  if (tensors_[value].type != nullptr) return;
  const Alternatives::Value& source = alternatives_->values[value];
  const SizedTensor* operand = largest_operand(value);
  SizedTensor sized{.type = source.parts.empty() ? &source.type : &source.parts.front(),
                    .constant = source.constant};
  sized.sizes = sizes_of(*sized.type, operand);
  sized.count = count_of(sized.sizes);
  sized.bytes = sized.count * element_bytes(sized.type->element);
  for (std::size_t part = 1; part < source.parts.size(); ++part) {
    const tensor::TensorType& type = source.parts[part];
    if (type == tensor::TensorType{}) continue;
    sized.bytes += count_of(sizes_of(type, operand)) * element_bytes(type.element);
  }
  if (source.uniform) sized.uniform = tensor::to_double(*source.uniform);
  tensors_[value] = std::move(sized);
}

namespace {

void add_leaves(const tensor::Graph& graph, bool fold, Alternatives& alternatives) {
  std::vector<bool> constant = tensor::constant_values(graph);
  for (std::size_t index = 0; index < graph.values.size(); ++index) {
    const tensor::Value& value = graph.values[index];
    Alternatives::Value leaf{.type = value.type,
                             .constant = constant[index] && (fold || value.data),
                             .ways = {Way{.original = true}}};
    if (leaf.constant) leaf.stored_bytes = tensor::static_bytes(value.type).value_or(0);
    if (leaf.constant && value.data && tensor::is_plain(value.data->element()) &&
        value.data->count() <= kMostElementsRead) {
      leaf.uniform = value.data->uniform_value();
    }
    alternatives.values.push_back(std::move(leaf));
  }
}

// Returns the value or the tuple that the node computes.
std::uint32_t add_node(const tensor::Graph& graph, const tensor::Node& node,
                       Alternatives& alternatives) {
  auto& values = alternatives.values;
  Way way{.op = &node.op, .original = true};
  for (const tensor::ValueId input : node.inputs) {
    way.operands.push_back(input == tensor::kAbsent ? kNoValue : std::to_underlying(input));
  }
  for (const tensor::ValueId output : node.outputs) {
    if (output == tensor::kAbsent) continue;
    const std::uint32_t value = std::to_underlying(output);
    if (values[value].constant) return value;
    if (node.outputs.size() == 1) {
      values[value].ways = {way};
      return value;
    }
  }
  const auto tuple_value = static_cast<std::uint32_t>(values.size());
  Alternatives::Value tuple{.ways = {way}};
  for (const tensor::ValueId output : node.outputs) {
    const int part = static_cast<int>(tuple.parts.size());
    tuple.parts.push_back(output == tensor::kAbsent ? tensor::TensorType{} : graph[output].type);
    if (output == tensor::kAbsent) continue;
    values[index_of(output)].ways = {{.operands = {tuple_value}, .output = part, .original = true}};
  }
  values.push_back(std::move(tuple));
  return tuple_value;
}

}  // namespace

SingleWays single_ways(const tensor::Graph& graph, bool fold) {
  SingleWays result;
  add_leaves(graph, fold, result.alternatives);
  for (const tensor::Node& node : graph.nodes) {
    // This is how a bias that is left out is spelled.
    if (node.op.is("Expand")) {
      auto& values = result.alternatives.values;
      auto& expanded = values[index_of(node.outputs[0])];
      if (expanded.constant) expanded.uniform = values[index_of(node.inputs[0])].uniform;
    }
    result.results.push_back(add_node(graph, node, result.alternatives));
  }
  for (const tensor::Output& output : graph.outputs) {
    result.alternatives.roots.push_back(std::to_underlying(output.value));
  }
  return result;
}

}  // namespace onnxsat::cost
