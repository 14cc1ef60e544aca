// The forms in which people save a model's inputs.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "frontend/tensor_file.h"
#include "io/error.h"
#include "runtime/npz.h"
#include "verify/numeric/trials.h"

namespace onnxsat::verify {
namespace {

using runtime::NamedTensors;
using tensor::ElementType;
using tensor::Tensor;

const tensor::Value* input_named(const tensor::Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.inputs, name, [&](auto id) { return graph[id].name; });
  return found == graph.inputs.end() ? nullptr : &graph[*found];
}

// To the inputs that need a value, or to all if there is an array for each.
NamedTensors in_input_order(const std::vector<Tensor>& arrays, const tensor::Graph& graph,
                            const std::string& path) {
  std::vector<std::string> names;
  for (const auto id : graph.inputs) {
    if (!graph[id].data || arrays.size() == graph.inputs.size()) names.push_back(graph[id].name);
  }
  if (names.size() != arrays.size()) {
    throw Error(path, fmt::format("it holds {} unnamed array{}, but the model takes {}; name them, "
                                  "as in numpy.savez(file, NAME=array)",
                                  arrays.size(), arrays.size() == 1 ? "" : "s", names.size()));
  }
  NamedTensors named;
  for (std::size_t i = 0; i < names.size(); ++i) named[names[i]] = arrays[i];
  return named;
}

NamedTensors read_arrays(const std::string& path, const tensor::Graph& graph) {
  if (path.ends_with(".pb"))
    throw Error(path, "a .pb file is read as part of its folder; pass the folder with input_0.pb");
  NamedTensors named = runtime::read_npz(path);
  std::vector<Tensor> unnamed;
  for (std::size_t i = 0; i < named.size(); ++i) {
    const auto found = named.find(fmt::format("arr_{}", i));
    if (found == named.end() || input_named(graph, found->first) != nullptr) return named;
    unnamed.push_back(found->second);
  }
  return unnamed.empty() ? named : in_input_order(unnamed, graph, path);
}

// The names in such files are often empty or stale.
NamedTensors read_test_data_set(const std::string& path, const tensor::Graph& graph) {
  NamedTensors named;
  std::vector<Tensor> arrays;
  for (std::error_code ignored;;) {
    const auto file = std::filesystem::path(path) / fmt::format("input_{}.pb", arrays.size());
    if (!std::filesystem::exists(file, ignored)) break;
    const auto [name, data] = frontend::read_tensor(file);
    if (input_named(graph, name) != nullptr) named[name] = data;
    arrays.push_back(data);
  }
  if (arrays.empty()) throw Error(path, "it is a folder without an input_0.pb");
  return named.size() == arrays.size() ? named : in_input_order(arrays, graph, path);
}

// NumPy's default types are not those of most models.
Tensor as_taken(const Tensor& data, ElementType wanted) {
  const ElementType has = data.element();
  if (!(has == ElementType::float64 && wanted == ElementType::float32) &&
      !(has == ElementType::int32 && wanted == ElementType::int64))
    return data;
  std::vector<tensor::Scalar> values;
  values.reserve(data.count());
  for (std::int64_t i = 0; i < data.count(); ++i) values.push_back(data.at(i));
  return Tensor::from_scalars(wanted, data.sizes(), values);
}

}  // namespace

NamedTensors read_inputs(const std::string& path, const tensor::Graph& graph) {
  std::error_code ignored;
  NamedTensors inputs = std::filesystem::is_directory(path, ignored)
                            ? read_test_data_set(path, graph)
                            : read_arrays(path, graph);
  for (auto& [name, data] : inputs) {
    if (const auto* input = input_named(graph, name)) data = as_taken(data, input->type.element);
  }
  return inputs;
}

}  // namespace onnxsat::verify
