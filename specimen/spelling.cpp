#include "specimen/spelling.h"

#include <algorithm>

#include "frontend/lower.h"
#include "io/error.h"
#include "specimen/drawing.h"

namespace onnxsat::specimen {
namespace {

using namespace tensor;

class Speller {
 public:
  Speller(Graph graph, const Spelling& spelling)
      : graph_(std::move(graph)), spelling_(spelling), random_(spelling.seed) {}

  Model run() && {
    for (Node& node : graph_.nodes) {
      if (node.op.is("Slice") && (spelling_.node_for_node || varies())) spell_slice(node);
      const bool needs_an_axis = node.op.is("Pad") || node.op.is("Upsample");
      if (needs_an_axis && graph_[node.outputs[0]].type.shape == Shape())
        throw Error("", "ONNX has no " + node.op.type + " of a scalar");
      if (node.op.is("Reshape") && varies()) vary_reshape(node);
    }
    for (Output& output : graph_.outputs) output.declared = graph_[output.value].type;
    const std::int64_t ir_version = spelling_.opset < 19 ? 8 : (spelling_.opset < 23 ? 10 : 11);
    Model model =
        frontend::lower(graph_, {.ir_version = ir_version, .opsets = {{"", spelling_.opset}}});
    model.graph.name = "specimen";
    for (Node& node : model.graph.nodes) vary_attributes(model.graph, node);
    return model;
  }

 private:
  bool varies() { return spelling_.seed != 0 && one_in(2, random_); }

  void make_opaque(Node& node, const std::vector<std::vector<std::int64_t>>& lists) {
    for (const auto& list : lists) node.inputs.push_back(graph_.add_constant(Tensor::list(list)));
    node.op = {.type = node.op.type};
  }

  void spell_slice(Node& node) {
    const Shape shape = graph_[node.inputs[0]].type.shape.value();
    std::int64_t axis = node.op.integer("axis");
    const std::int64_t size = shape.at(axis).as_integer().value();
    const std::int64_t step = node.op.integer("step");
    const std::int64_t count = node.op.integer("count");
    std::int64_t start = count == 0 ? 0 : node.op.integer("start");
    std::int64_t end = start + count * step;
    if (end < 0) end = INT64_MIN;
    if (end >= size && count > 0 && varies()) end = INT64_MAX;
    if (count > 0 && varies()) start -= size;
    if (varies()) axis -= std::ssize(shape);
    std::vector<std::vector<std::int64_t>> lists = {{start}, {end}, {axis}};
    if (step != 1 || varies()) lists.push_back({step});
    make_opaque(node, lists);
  }

  void vary_reshape(Node& node) {
    const Shape from = graph_[node.inputs[0]].type.shape.value();
    std::vector<std::int64_t> sizes = node.op.integers("shape");
    if (!spelling_.node_for_node && varies()) {
      const bool shrinks = sizes.size() < from.size();
      node.spelling =
          sizes.size() == 2 && varies() ? "Flatten" : (shrinks ? "Squeeze" : "Unsqueeze");
      return;
    }
    if (sizes.empty() || std::ranges::contains(sizes, 0)) return;
    for (std::size_t i = 0; i < std::min(sizes.size(), from.size()); ++i) {
      if (from[i] == Term(sizes[i]) && varies()) sizes[i] = 0;
    }
    if (varies()) sizes[random_() % sizes.size()] = -1;
    make_opaque(node, {sizes});
  }

  void vary_attributes(const Graph& graph, Node& node) {
    const Operator* definition = find_operator(node.op.type);
    if (definition == nullptr || definition->in_class("ForProofs")) return;
    if (node.inputs.empty() || !graph[node.inputs[0]].type.shape) return;
    const int rank = static_cast<int>(graph[node.inputs[0]].type.shape->size());
    std::erase_if(node.op.attributes, [&](Attribute& attribute) {
      const AttributeSpec* spec = definition->attribute(attribute.name);
      if (spec == nullptr || !varies()) return false;
      if (attribute.value == default_value(*spec, rank)) return true;
      auto* axis = std::get_if<Term>(&attribute.value);
      if (spec->kind == AttributeKind::axis && axis->as_integer() >= 0) *axis = *axis - rank;
      return false;
    });
  }

  Graph graph_;
  Spelling spelling_;
  Random random_;
};

}  // namespace

Model spell(Graph graph, const Spelling& spelling) {
  return Speller(std::move(graph), spelling).run();
}

}  // namespace onnxsat::specimen
