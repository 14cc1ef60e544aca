#include "verify/numeric/input_uses.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "tensor/bodies.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;
using tensor::Node;
using tensor::ValueId;

constexpr std::size_t kMostConstants = 4;

// Their results hold the elements of their first operand.
constexpr std::array kMovers{"Identity", "Cast",   "Reshape",   "Squeeze", "Unsqueeze",
                             "Flatten",  "Expand", "Transpose", "Slice",   "Tile",
                             "Concat",   "Gather", "Split"};
constexpr std::array kComparisons{"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"};
constexpr std::array kIndexers{"Gather",  "GatherElements", "ScatterElements",
                               "Scatter", "GatherND",       "ScatterND"};

struct Source {
  // The input whose elements a value holds.
  InputUse* input = nullptr;
  // The constant whose elements it holds.
  const tensor::Tensor* constant = nullptr;
  const tensor::Shape* shape = nullptr;
};

void note_comparison(const Source& side, const Source& other) {
  if (side.input == nullptr || other.constant == nullptr || !is_plain(other.constant->element()))
    return;
  auto& constants = side.input->compared_with;
  for (std::int64_t i = 0; i < std::min<std::int64_t>(other.constant->count(), kMostConstants);
       ++i) {
    const double value = tensor::to_double(other.constant->at(i));
    if (constants.size() < kMostConstants && !std::ranges::contains(constants, value)) {
      constants.push_back(value);
    }
  }
}

void note_index(const Node& node, const Source& data, InputUse& use) {
  use.is_index = true;
  if (data.shape == nullptr) return;
  const auto rank = std::ssize(*data.shape);
  const auto* given = node.op.find("axis");
  const auto* term = given != nullptr ? std::get_if<tensor::Term>(given) : nullptr;
  const std::int64_t axis = term != nullptr ? term->as_integer().value_or(0) : 0;
  for (std::int64_t i = 0; i < rank; ++i) {
    if (i != axis && i != axis + rank && !node.op.type.ends_with("ND")) continue;
    if (const auto size = (*data.shape)[i].as_integer()) {
      use.index_bound = std::min(use.index_bound.value_or(*size), *size);
    }
  }
}

// `sources` has an entry for each value; those of inputs and captures are filled in.
void trace(const Graph& graph, std::vector<Source> sources) {
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const tensor::Value& value = graph.values[i];
    if (value.data && sources[i].input == nullptr) sources[i].constant = &*value.data;
    if (value.type.shape) sources[i].shape = &*value.type.shape;
  }
  for (const Node& node : graph.nodes) {
    const auto operand = [&](std::size_t position) {
      const bool present =
          position < node.inputs.size() && node.inputs[position] != tensor::kAbsent;
      return present ? sources[index_of(node.inputs[position])] : Source{};
    };
    const std::string& type = node.op.type;
    if (std::ranges::contains(kComparisons, type)) {
      note_comparison(operand(0), operand(1));
      note_comparison(operand(1), operand(0));
    }
    if (std::ranges::contains(kIndexers, type) && operand(1).input != nullptr) {
      note_index(node, operand(0), *operand(1).input);
    }
    for (const ValueId result : node.outputs) {
      if (result == tensor::kAbsent) continue;
      Source& source = sources[index_of(result)];
      if (std::ranges::contains(kMovers, type))
        source = {operand(0).input, operand(0).constant, source.shape};
      if (type == "Identity" || type == "Cast" || type == "DequantizeLinear")
        source.shape = operand(0).shape;
    }
    for (const auto& attribute : node.op.attributes) {
      for (const auto& body : bodies_in(attribute)) {
        std::vector<Source> inner(body->values.size());
        const std::size_t first = node.inputs.size() - body->captures.size();
        for (std::size_t i = 0; i < body->captures.size(); ++i) {
          inner[index_of(body->captures[i])] = operand(first + i);
        }
        trace(*body, std::move(inner));
      }
    }
  }
}

bool is_size_operand(const std::string& type, std::size_t position) {
  if (type == "Range" || type == "ConstantOfShape") return true;
  if (type == "Resize" || type == "Upsample") return position > 0;
  if (type == "Loop") return position == 0;
  return position == 1 && (type == "Expand" || type == "Tile" || type == "OneHot" || type == "Pad");
}

// By value: whether its elements reach an operand that sets a size.
std::vector<bool> steering_values(const Graph& graph) {
  std::vector<bool> steers(graph.values.size());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (node.op.type == "Shape" || node.op.type == "Size") continue;
    const bool passes_on = std::ranges::any_of(
        node.outputs, [&](ValueId id) { return id != tensor::kAbsent && steers[index_of(id)]; });
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != tensor::kAbsent && (passes_on || is_size_operand(node.op.type, i)))
        steers[index_of(node.inputs[i])] = true;
    }
  }
  return steers;
}

}  // namespace

std::vector<InputUse> find_input_uses(const Graph& graph) {
  std::vector<InputUse> uses(graph.inputs.size());
  std::vector<Source> sources(graph.values.size());
  for (std::size_t i = 0; i < uses.size(); ++i) sources[index_of(graph.inputs[i])].input = &uses[i];
  trace(graph, std::move(sources));
  const std::vector<bool> steers = steering_values(graph);
  for (std::size_t i = 0; i < uses.size(); ++i)
    uses[i].steers_sizes = steers[index_of(graph.inputs[i])];
  return uses;
}

}  // namespace onnxsat::verify
