#include "frontend/normal/proof/composing.h"

#include <ranges>

namespace onnxsat::frontend::translation {

void require_signature(const Source& node, std::size_t most_inputs,
                       std::initializer_list<std::string_view> attributes) {
  require(node.inputs.size() <= most_inputs && !node.used.empty());
  for (const Attribute& attribute : node.op.attributes)
    require(std::ranges::contains(attributes, attribute.name));
}

bool is_read(const Source& node, std::size_t output) {
  return output < node.used.size() && node.used[output];
}

Term real_or(const Source& node, std::string_view name, float fallback) {
  if (node.op.find(name) == nullptr) return tensor::real(fallback);
  require(std::isfinite(node.op.term(name).as_real().value_or(NAN)));
  return node.op.term(name);
}

bool is_set(const Source& node, std::string_view name) {
  const std::int64_t flag = node.integer(name, 0);
  require(flag == 0 || flag == 1);
  return flag == 1;
}

Shape sizes_of(const Source& node, ValueId value) {
  return required(node.draft.graph[value].type.shape);
}

ElementType type_of(const Source& node, ValueId value) {
  return node.draft.graph[value].type.element;
}

const tensor::Node* maker_of(const Source& node, ValueId value) {
  for (const tensor::Node& earlier : std::views::reverse(node.draft.graph.nodes)) {
    if (std::ranges::contains(earlier.outputs, value)) return &earlier;
  }
  return nullptr;
}

ValueId scalar_like(Source& node, ValueId like, double number) {
  return node.draft.graph.add_constant(Tensor::scalar(type_of(node, like), number));
}

ValueId formula_table(Source& node, ElementType element, Shape shape, Term formula) {
  return node.add(
      "Table", {},
      {{"type", Term(static_cast<int>(element))}, {"shape", std::move(shape)}, {"value", formula}});
}

ValueId converted(Source& node, ValueId value, ElementType element) {
  if (type_of(node, value) == element) return value;
  return node.add("Cast", {value}, {{"to", Term(static_cast<int>(element))}});
}

ValueId transposed(Source& node, ValueId value, Terms order) {
  return node.add("Transpose", {value}, {{"perm", std::move(order)}});
}

ValueId sliced(Source& node, ValueId value, std::size_t axis, Term start, Term count, Term step) {
  return node.add("Slice", {value},
                  {{"axis", term_of(axis)}, {"start", start}, {"count", count}, {"step", step}});
}

ValueId shaped_input(Source& node, std::size_t i, const Shape& shape) {
  return node.checked(node.input(i), all_equal(node.shape(i), shape));
}

ValueId single_input(Source& node, std::size_t i) {
  require(node.shape(i).size() <= 1);
  return node.shape(i).empty() ? node.input(i) : node.reshape(node.input(i), {});
}

}  // namespace onnxsat::frontend::translation
