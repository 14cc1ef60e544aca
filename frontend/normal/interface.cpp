// The options that change a model's interface before it is normalized.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "frontend/normal/weights.h"
#include "frontend/normalize.h"
#include "io/error.h"
#include "io/wording.h"

namespace onnxsat::frontend {
namespace {

using tensor::Graph;
using tensor::Term;
using tensor::ValueId;

// Fewer than this many are taken to be settings, not an old exporter's list of all weights.
constexpr std::ptrdiff_t kManyInitializers = 8;

ValueId input_named(const Graph& graph, std::string_view name) {
  std::vector<std::string> names;
  for (const ValueId input : graph.inputs) {
    if (graph[input].name == name) return input;
    names.push_back(graph[input].name);
  }
  std::string hint = io::did_you_mean(name, names);
  if (hint.empty() && !names.empty())
    hint = fmt::format("; its first is '{}'", io::printable(names[0]));
  throw Error("", fmt::format("the model has no input '{}'{}", io::printable(name), hint));
}

tensor::Output output_named(const Graph& graph, const std::string& name) {
  const auto output = std::ranges::find(graph.outputs, name, &tensor::Output::name);
  if (output != graph.outputs.end()) return *output;
  std::vector<std::string> names;
  for (const tensor::Output& known : graph.outputs) names.push_back(known.name);
  for (std::uint32_t i = 0; i < graph.values.size(); ++i) {
    if (!name.empty() && graph.values[i].name == name) return {name, ValueId{i}};
    names.push_back(graph.values[i].name);
  }
  std::string hint = io::did_you_mean(name, names);
  const auto node = std::ranges::find(graph.nodes, name, &tensor::Node::name);
  if (!name.empty() && node != graph.nodes.end() && !node->outputs.empty() &&
      node->outputs[0] != tensor::kAbsent) {
    hint = fmt::format("; that is a node, whose output is '{}'",
                       io::printable(graph[node->outputs[0]].name));
  } else if (hint.empty()) {
    hint = "; its outputs are " + io::printable(fmt::to_string(fmt::join(
                                      std::span(names).first(graph.outputs.size()), ", ")));
  }
  throw Error("--outputs",
              fmt::format("the model has no tensor '{}'{}", io::printable(name), hint));
}

void drop_unread_inputs(Graph& graph) {
  const auto readers = tensor::consumers(graph);
  std::erase_if(graph.inputs, [&](ValueId input) {
    return readers[index_of(input)].empty() &&
           !std::ranges::contains(graph.outputs, input, &tensor::Output::value);
  });
}

// Only the inputs' dimensions have names that mean something to a caller.
tensor::TensorType declaration(const Graph& normal, const tensor::Output& output) {
  tensor::TensorType type = normal[output.value].type;
  const bool has_element = type.element != tensor::ElementType::undefined;
  if (type.other.empty() && !(has_element && type.shape)) {
    throw Error(
        "--outputs",
        fmt::format("an output needs a type and a rank, and the {} of '{}' cannot be inferred",
                    has_element ? "rank" : "type", io::printable(output.name)));
  }
  for (std::size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    Term& size = (*type.shape)[axis];
    const auto has_size = [&](ValueId input) {
      const auto& shape = normal[input].type.shape;
      return shape && std::ranges::contains(*shape, size);
    };
    if (!size.as_integer() && std::ranges::none_of(normal.inputs, has_size))
      size = tensor::dimension(fmt::format("?{}.{}", output.name, axis));
  }
  return type;
}

}  // namespace

Initializers decide_initializers(const tensor::Model& model, Initializers choice) {
  if (choice != Initializers::automatic) return choice;
  const auto listed = std::ranges::count_if(
      model.graph.inputs, [&](ValueId input) { return model.graph[input].data.has_value(); });
  const bool lists_weights = listed >= kManyInitializers && model.unlisted_initializers == 0;
  if (model.ir_version < 4) return Initializers::constant;
  return lists_weights ? Initializers::weights : Initializers::overridable;
}

int settle_initializers(tensor::Model& model, Initializers choice) {
  Graph& graph = model.graph;
  choice = decide_initializers(model, choice);
  if (choice == Initializers::overridable) return 0;
  const std::vector<bool> weights =
      choice == Initializers::weights ? used_as_weights(graph) : std::vector<bool>();
  const auto count = static_cast<int>(std::erase_if(graph.inputs, [&](ValueId input) {
    return graph[input].data && (choice == Initializers::constant || weights[index_of(input)]);
  }));
  if (count > 0) model.ir_version = std::max<std::int64_t>(model.ir_version, 4);
  return count;
}

void fix_input_shape(tensor::Model& model, std::string_view input,
                     std::span<const std::int64_t> sizes) {
  Graph& graph = model.graph;
  tensor::Value& value = graph[input_named(graph, input)];
  tensor::Shape wanted = tensor::to_shape(sizes);
  tensor::Shape declared;
  for (std::size_t i = 0; i < sizes.size(); ++i)
    declared.push_back(tensor::dimension(fmt::format("?{}.{}", input, i)));
  declared = value.type.shape.value_or(declared);
  bool fits = value.type.other.empty() && declared.size() == wanted.size();
  std::unordered_map<Term, Term> chosen;
  for (std::size_t i = 0; fits && i < wanted.size(); ++i) {
    if (sizes[i] == -1) {
      wanted[i] = declared[i];
      continue;
    }
    const Term size = declared[i].as_integer()
                          ? declared[i]
                          : chosen.emplace(declared[i], wanted[i]).first->second;
    fits = size == wanted[i] && sizes[i] >= 0 &&
           (!value.data || (i < value.data->sizes().size() && value.data->sizes()[i] == sizes[i]));
  }
  if (!fits) {
    throw Error("", fmt::format("the input '{}' is {}, so it cannot have the shape {}",
                                io::printable(input), io::printable(to_string(value.type)),
                                to_string(wanted)));
  }
  value.type.shape = wanted;
  const auto follow = [&](tensor::TensorType& type) {
    if (!type.shape) return;
    for (Term& size : *type.shape) {
      if (const auto found = chosen.find(size); found != chosen.end()) size = found->second;
    }
  };
  for (const ValueId other : graph.inputs) follow(graph[other].type);

  // The names on outputs are often wrong, so their sizes are inferred instead.
  const Graph normal = normalize(model);
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    auto& shape = graph.outputs[i].declared.shape;
    const auto& inferred = normal[normal.outputs[i].value].type.shape;
    if (!shape || !inferred || shape->size() != inferred->size()) continue;
    for (std::size_t axis = 0; axis < shape->size(); ++axis) {
      if ((*inferred)[axis].as_integer()) (*shape)[axis] = (*inferred)[axis];
    }
  }
}

void keep_outputs(tensor::Model& model, std::span<const std::string> names) {
  Graph& graph = model.graph;
  if (names.empty()) throw Error("--outputs", "it needs at least one name");
  std::vector<tensor::Output> kept;
  for (const std::string& name : names) {
    if (std::ranges::contains(kept, name, &tensor::Output::name))
      throw Error("--outputs", fmt::format("'{}' is given twice", io::printable(name)));
    kept.push_back(output_named(graph, name));
  }
  graph.outputs = std::move(kept);
  tensor::remove_dead_nodes(graph);
  drop_unread_inputs(graph);
  // Now also the defaults of the inputs that are gone.
  tensor::remove_dead_nodes(graph);

  const Graph normal = normalize(model);
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    if (graph.outputs[i].declared == tensor::TensorType{})
      graph.outputs[i].declared = declaration(normal, normal.outputs[i]);
  }
}

}  // namespace onnxsat::frontend
