#include "frontend/normal/translation/source.h"

namespace onnxsat::frontend::translation {
namespace {

// Attributes that the table lacks, because they change nothing for the nodes that it models.
bool is_idle(const Source& node, const Attribute& attribute) {
  const std::string& name = attribute.name;
  if (name == "momentum" || name == "storage_order") return true;
  if (name == "reduction") return node.op.text(name) == "none";
  if (name == "saturate" || name == "round_mode") return true;
  if (name == "stash_type" || name == "spatial") return node.op.integer(name) == 1;
  return name == "training_mode" && node.op.integer(name) == 0;
}

tensor::AttributeValue normal_value(const Source& node, const tensor::AttributeSpec& spec) {
  const Op& op = node.op;
  switch (spec.kind) {
    case AttributeKind::axis:
      return term_of(axis_in(op.integer(spec.name), node.rank()));
    case AttributeKind::axes:
      return ascending_axes(op.terms(spec.name), node.rank());
    case AttributeKind::flag:
      require(op.integer(spec.name) == 0 || op.integer(spec.name) == 1);
      return op.term(spec.name);
    case AttributeKind::choice:
      require(std::ranges::contains(spec.choices, op.text(spec.name)));
      return op.text(spec.name);
    case AttributeKind::element_type:
    case AttributeKind::size:
    case AttributeKind::integer:
      return Term(op.integer(spec.name));
    case AttributeKind::real:
      require(std::isfinite(op.number(spec.name)));
      return tensor::real(op.number(spec.name));
    default:
      return op.terms(spec.name);
  }
}

}  // namespace

std::size_t axis_in(std::int64_t axis, std::int64_t rank) {
  require(-rank <= axis && axis < rank);
  return static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
}

std::vector<std::size_t> axes_in(const Terms& axes, std::int64_t rank) {
  std::vector<std::size_t> result;
  for (const Term axis : axes) {
    const std::size_t position = axis_in(required(axis.as_integer()), rank);
    require(!std::ranges::contains(result, position));
    result.push_back(position);
  }
  return result;
}

Terms first_axes(std::int64_t count) {
  Terms result;
  for (std::int64_t axis = 0; axis < count; ++axis) result.emplace_back(axis);
  return result;
}

Terms ascending_axes(const Terms& axes, std::int64_t rank) {
  auto positions = axes_in(axes, rank);
  std::ranges::sort(positions);
  Terms result;
  for (const std::size_t position : positions) result.push_back(term_of(position));
  return result;
}

Shape flattened(const Shape& shape, std::size_t axis) {
  const std::span<const Term> sizes = shape;
  return {product(sizes.first(axis)), product(sizes.subspan(axis))};
}

Results as_in_table(Source& node) {
  const tensor::Operator* definition = tensor::find_operator(node.op.type);
  require(definition != nullptr);
  std::vector<Attribute> attributes;
  for (const Attribute& attribute : node.op.attributes) {
    if (const auto* spec = definition->attribute(attribute.name)) {
      attributes.push_back({attribute.name, normal_value(node, *spec)});
    } else {
      require(is_idle(node, attribute));
    }
  }
  Results operands(node.inputs.begin(), node.inputs.end());
  while (!operands.empty() && operands.back() == kAbsent) operands.pop_back();
  require(!std::ranges::contains(operands, kAbsent));
  return {node.add(node.op.type, std::move(operands), std::move(attributes))};
}

}  // namespace onnxsat::frontend::translation
