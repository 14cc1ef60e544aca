#include "audit/surroundings.h"

#include <algorithm>

#include "specimen/dressing.h"

namespace onnxsat::audit {
namespace {

using namespace tensor;
using specimen::one_in;
using specimen::one_of;
using specimen::Random;

// It keeps the type and the shape.
ValueId add_elementwise(Graph& graph, ValueId x, Random& random) {
  const TensorType type = graph[x].type;
  if (type.element == ElementType::boolean) return graph.add("Not", {x});
  if (one_in(3, random)) {
    const std::array names = {"Neg", "Abs", "Identity", "Relu", "Relu", "Sigmoid"};
    return graph.add(names.at(random() % (is_float(type.element) ? names.size() : 3)), {x});
  }
  Shape shape = type.shape.value();
  if (one_in(2, random)) shape.clear();
  for (Term& size : shape) size = one_in(2, random) ? size : 1;
  const ValueId other = one_in(2, random)
                            ? graph.add_input("Other", {type.element, shape})
                            : graph.add_constant(specimen::draw_tensor(
                                  {type.element, shape}, specimen::Numbers::wide, random));
  const char* name = one_of(std::array{"Add", "Mul", "Mul", "Sub", "Div", "Max", "Min"}, random);
  return one_in(4, random) ? graph.add(name, {other, x}) : graph.add(name, {x, other});
}

ValueId add_reader(Graph& graph, ValueId x, Random& random) {
  using enum ElementType;
  const Shape shape = graph[x].type.shape.value();
  switch (random() % 8) {
    case 0:
      return graph.add("Transpose", {x});
    case 1:
      return graph.add("Reshape", {x}, {{"shape", Shape{product(shape)}}});
    case 2:
      return graph.add(
          "Cast", {x},
          {{"to", Term(static_cast<int>(one_of(std::array{float32, float64}, random)))}});
    default:
      return add_elementwise(graph, x, random);
  }
}

// Tools look for constants that do nothing, or that swallow the other operand.
void make_a_constant_special(Graph& graph, Random& random) {
  const Node& node = one_of(graph.nodes, random);
  Value& value = graph[one_of(node.inputs, random)];
  if (!value.data || node.op.is("Div")) return;
  const std::vector values(value.data->count(),
                           convert(one_in(2, random) ? 0.0 : 1.0, value.type.element));
  value.data = Tensor::from_scalars(value.type.element, value.data->sizes(), values);
}

}  // namespace

void surround(Graph& graph, Random& random) {
  if (one_in(6, random)) make_a_constant_special(graph, random);
  const ValueId inner = one_of(graph.nodes, random).outputs[0];
  if (one_in(3, random))
    specimen::put_after(graph, [&](Graph& same, ValueId x) { return add_reader(same, x, random); });
  if (const ValueId input = one_of(graph.inputs, random);
      one_in(6, random) && !specimen::holds_indices(graph, input))
    specimen::put_before(graph, input,
                         [&](Graph& same, ValueId x) { return add_elementwise(same, x, random); });
  if (std::ranges::contains(graph.outputs, inner, &Output::value)) return;
  if (one_in(6, random)) {
    graph.add_output("Exposed", inner);
  } else if (one_in(6, random)) {
    graph.add_output("Shared", add_reader(graph, inner, random));
  }
}

}  // namespace onnxsat::audit
