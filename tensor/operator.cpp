#include "tensor/operator.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "io/error.h"
#include "io/wording.h"
#include "tensor/operators/call.h"
#include "tensor/tabulate.h"

namespace onnxsat::tensor {
namespace {

bool is_list(AttributeKind kind) {
  return kind == AttributeKind::axes || kind == AttributeKind::permutation ||
         kind >= AttributeKind::sizes;
}

bool are_distinct_axes(const Terms& terms, int rank) {
  const auto axes = to_integers(terms);
  return axes && std::ranges::all_of(*axes, [&](std::int64_t axis) {
           return axis >= 0 && axis < rank && std::ranges::count(*axes, axis) == 1;
         });
}

// Whether a value has the form that its kind asks for, whatever the run-time sizes.
bool is_well_formed(const AttributeSpec& spec, const AttributeValue& value, int rank) {
  using enum AttributeKind;
  if (spec.kind == choice) {
    const auto* text = std::get_if<std::string>(&value);
    return text != nullptr && std::ranges::contains(spec.choices, *text);
  }
  if (is_list(spec.kind)) {
    const auto* terms = std::get_if<Terms>(&value);
    const auto length = list_length(spec.kind, rank);
    if (terms == nullptr || (length && std::ssize(*terms) != *length)) return false;
    if (std::ranges::any_of(*terms, [](Term term) { return term.sort() != Sort::integer; }))
      return false;
    if (spec.kind == axes && (terms->empty() || !std::ranges::is_sorted(*terms, TermOrder())))
      return false;
    return (spec.kind != axes && spec.kind != permutation) || are_distinct_axes(*terms, rank);
  }
  const auto* term = std::get_if<Term>(&value);
  if (term == nullptr) return false;
  const std::int64_t number = term->as_integer().value_or(-1);
  if (spec.kind == axis) return number >= 0 && number < rank;
  if (spec.kind == flag) return number == 0 || number == 1;
  if (spec.kind == element_type) return number > 0 && number < 256 && is_plain(ElementType(number));
  return spec.kind == real || term->sort() == Sort::integer;
}

void check_attributes(Call& call) {
  using enum AttributeKind;
  const int rank = call.operands.empty() ? 0 : call[0].rank();
  for (const AttributeSpec& spec : call.op.definition->attributes) {
    const AttributeValue* value = call.op.find(spec.name);
    call.require(value != nullptr && is_well_formed(spec, *value, rank),
                 "an attribute does not suit an operand of rank {}", {rank});
    const AttributeKind kind = spec.kind;
    if (kind != size && kind != sizes && kind != per_axis && kind != spatial &&
        kind != spatial_pads)
      continue;
    for (const Term term :
         kind == size ? Terms{call.op.term(spec.name)} : call.op.terms(spec.name)) {
      call.require(at_most(0, term), "a size of {} is negative", {term});
    }
  }
}

void check_operands(Call& call) {
  const Operator& definition = *call.op.definition;
  const std::size_t given = call.operands.size();
  const std::size_t wanted = definition.operands.size();
  call.require(definition.variadic ? given >= wanted : given == wanted,
               "it takes {} operands, not {}", {static_cast<int>(wanted), static_cast<int>(given)});
  std::optional<ElementType> data;
  for (std::size_t i = 0; i < given; ++i) {
    const ElementType element = call[i].element;
    const Role role = definition.operands[std::min(i, wanted - 1)];
    if (role == Role::data && !data) data = element;
    bool suits = element == data && is_plain(element);
    if (role == Role::condition) suits = element == ElementType::boolean;
    if (role == Role::indices)
      suits = element == ElementType::int64 || element == ElementType::int32;
    call.require(suits, "operand {} has the wrong element type", {static_cast<int>(i) + 1});
  }
}

}  // namespace

SymbolicTensor::SymbolicTensor(ElementType element_type, Shape sizes, Formula formula)
    : element(element_type),
      shape(std::move(sizes)),
      at(std::make_shared<const Formula>(std::move(formula))) {}

SymbolicTensor SymbolicTensor::named(std::string name, ElementType element_type, Shape sizes) {
  return {element_type, std::move(sizes),
          [name = std::move(name), element_type](const Index& index) {
            return read(name, sort_of(element_type), index);
          }};
}

std::string describe(const Condition& condition) {
  std::string text = condition.complaint;
  for (const Term detail : condition.details) {
    const std::size_t gap = text.find("{}");
    if (gap != std::string::npos) text.replace(gap, 2, to_string(detail));
  }
  return text;
}

bool Meaning::never_valid() const {
  return !conditions.empty() && conditions.back().holds.is_false();
}

bool Operator::in_class(std::string_view class_name) const {
  return std::ranges::contains(classes, class_name);
}

const AttributeSpec* Operator::attribute(std::string_view attribute_name) const {
  const auto found = std::ranges::find(attributes, attribute_name, &AttributeSpec::name);
  return found == attributes.end() ? nullptr : &*found;
}

const std::vector<Operator>& operators() {
  static const Table table = [] {
    Table entries;
    add_elementwise_operators(entries);
    add_movement_operators(entries);
    add_linear_operators(entries);
    add_window_operators(entries);
    add_image_operators(entries);
    add_normalizing_operators(entries);
    add_scatter_operators(entries);
    add_attention_operators(entries);
    add_activated_operators(entries);
    add_quantizing_operators(entries);
    const std::size_t first_for_proofs = entries.size();
    add_further_elementwise_operators(entries);
    add_further_reductions(entries);
    add_further_indexing_operators(entries);
    add_conditioning_operators(entries);
    for (Operator& entry : std::span(entries).subspan(first_for_proofs))
      entry.classes = {"ForProofs"};
    return entries;
  }();
  return table;
}

const Operator* find_operator(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Operator*> entries;
    for (const Operator& entry : operators()) entries.emplace(entry.name, &entry);
    return entries;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

std::optional<int> list_length(AttributeKind kind, int rank) {
  using enum AttributeKind;
  if (kind == permutation || kind == per_axis) return rank;
  if (kind == axis_pads) return 2 * rank;
  if (kind == spatial || kind == spatial_pads)
    return std::max(rank - 2, 0) * (kind == spatial ? 1 : 2);
  return std::nullopt;
}

std::optional<AttributeValue> default_value(const AttributeSpec& spec, int rank) {
  if (spec.kind == AttributeKind::permutation) {
    Terms reversed;
    for (int axis = rank; axis-- > 0;) reversed.emplace_back(axis);
    return reversed;
  }
  const auto* entry = spec.fallback ? std::get_if<Term>(&*spec.fallback) : nullptr;
  if (entry == nullptr) return spec.fallback;
  if (const auto length = list_length(spec.kind, rank)) return Terms(*length, *entry);
  if (spec.kind == AttributeKind::axis && entry->bounds().least < 0) return *entry + rank;
  return *entry;
}

Op make_op(std::string_view type, std::vector<Attribute> attributes, int rank) {
  const Operator* definition = find_operator(type);
  if (definition == nullptr)
    throw Error("", fmt::format("'{}' is not a modelled operator", io::printable(type)));
  for (const Attribute& attribute : attributes) {
    if (definition->attribute(attribute.name) != nullptr) continue;
    throw Error("", fmt::format("{} has no attribute '{}'", type, io::printable(attribute.name)));
  }
  Op op{definition, definition->name};
  for (const AttributeSpec& spec : definition->attributes) {
    const auto given = std::ranges::find(attributes, spec.name, &Attribute::name);
    auto value = given != attributes.end() ? std::move(given->value) : default_value(spec, rank);
    if (!value) throw Error("", fmt::format("{} needs the attribute '{}'", type, spec.name));
    op.attributes.emplace_back(spec.name, std::move(*value));
  }
  return op;
}

Meaning meaning(const Op& op, std::span<const SymbolicTensor> operands) {
  Meaning result;
  Call call(op, operands, result);
  try {
    call.require(op.definition != nullptr, "the operator is not modelled");
    check_operands(call);
    check_attributes(call);
    result.result = op.definition->define(call);
  } catch (const NeverValid&) {
    result.element_conditions.clear();
  }
  return result;
}

Meaning meaning(const Op& op, std::span<const TensorType> operands) {
  std::vector<SymbolicTensor> tensors;
  tensors.reserve(operands.size());
  for (const TensorType& type : operands) {
    if (!type.shape) return {.conditions = {{truth(false), "an operand has no known rank"}}};
    tensors.push_back(
        SymbolicTensor::named(fmt::to_string(tensors.size()), type.element, *type.shape));
  }
  return meaning(op, tensors);
}

std::optional<Tensor> compute(const Op& op, std::span<const Tensor> operands) {
  std::vector<TensorType> types;
  for (const Tensor& operand : operands) types.push_back(operand.type());
  const Meaning defined = meaning(op, types);
  for (const Condition& condition : defined.conditions) {
    if (evaluate(condition.holds) != Scalar(true)) return std::nullopt;
  }
  for (const ElementCondition& condition : defined.element_conditions) {
    const auto holds = tabulate(condition.holds, condition.extents, operands);
    if (!holds || std::ranges::contains(*holds, Scalar(false))) return std::nullopt;
  }
  const auto values = tabulate(*defined.result.at, defined.result.shape, operands);
  const auto sizes = to_integers(defined.result.shape);
  if (!values || !sizes) return std::nullopt;
  return Tensor::from_scalars(defined.result.element, *sizes, *values);
}

Terms sizes_needed(const Op& op) {
  Terms symbols;
  const auto collect = [&](Term term) {
    for (const Term symbol : symbols_of(term)) {
      if (!symbol.name().starts_with("%i") && !std::ranges::contains(symbols, symbol))
        symbols.push_back(symbol);
    }
  };
  for (const Attribute& attribute : op.attributes) {
    if (const auto* term = std::get_if<Term>(&attribute.value)) collect(*term);
    if (const auto* terms = std::get_if<Terms>(&attribute.value))
      std::ranges::for_each(*terms, collect);
  }
  return symbols;
}

Term table_index(int axis) { return dimension(fmt::format("%i{}", axis)); }

}  // namespace onnxsat::tensor
