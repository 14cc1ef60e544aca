#include "discovery/pattern.h"

#include <algorithm>

namespace onnxsat::discovery {

std::optional<tensor::Scalar> Values::operator()(Term term) const {
  const auto look_up = [this](Term symbol) -> std::optional<tensor::Scalar> {
    const auto found = values_.find(symbol);
    return found == values_.end() ? std::nullopt : std::optional(found->second);
  };
  if (term.kind() == tensor::TermKind::symbol) return look_up(term);
  return evaluate(term, {.symbol = look_up});
}

bool Values::holds(Term condition) const { return (*this)(condition) == tensor::Scalar(true); }

std::int64_t Values::integer(Term term) const {
  const auto value = (*this)(term);
  const auto* number = value ? std::get_if<std::int64_t>(&*value) : nullptr;
  return number != nullptr ? *number : -1;
}

std::vector<std::int64_t> Values::sizes(const Shape& shape) const {
  std::vector<std::int64_t> result;
  for (const Term size : shape) result.push_back(integer(size));
  return result;
}

double Values::count(const Shape& shape) const {
  double result = 1;
  for (const Term size : shape) {
    const std::int64_t number = integer(size);
    if (number < 0) return -1;
    result *= static_cast<double>(number);
  }
  return result;
}

const Unknown* Pattern::unknown(Term symbol) const {
  const auto found = std::ranges::find(unknowns, symbol, &Unknown::symbol);
  return found == unknowns.end() ? nullptr : &*found;
}

Values Pattern::model_values() const {
  Values values;
  for (const Unknown& entry : unknowns) values.set(entry.symbol, evaluate(entry.value).value());
  return values;
}

Term Pattern::settled(Term term) const {
  return substitute(term, [this](Term part) -> std::optional<Term> {
    const Unknown* entry = part.sort() == tensor::Sort::integer ? unknown(part) : nullptr;
    if (entry == nullptr || entry->role == Unknown::Role::size) return std::nullopt;
    return entry->value;
  });
}

Shape Pattern::settled(Shape shape) const {
  for (Term& size : shape) size = settled(size);
  return shape;
}

Op Pattern::settled(Op op) const {
  return map_terms(std::move(op), [this](Term term) { return settled(term); });
}

Op map_terms(Op op, const std::function<Term(Term)>& replace) {
  for (tensor::Attribute& attribute : op.attributes) {
    if (auto* term = std::get_if<Term>(&attribute.value)) *term = replace(*term);
    if (auto* terms = std::get_if<Terms>(&attribute.value))
      std::ranges::transform(*terms, terms->begin(), replace);
  }
  return op;
}

Terms terms_of(const tensor::AttributeValue& value) {
  if (const auto* term = std::get_if<Term>(&value)) return {*term};
  if (const auto* terms = std::get_if<Terms>(&value)) return *terms;
  return {};
}

std::vector<bool> cells_behind(std::span<const Cell> cells, std::span<const std::size_t> results) {
  std::vector<bool> behind(cells.size());
  for (const std::size_t result : results) behind[result] = true;
  for (std::size_t i = cells.size(); i-- > 0;) {
    if (!behind[i]) continue;
    for (const std::size_t operand : cells[i].operands) behind[operand] = true;
  }
  return behind;
}

bool lacks_bias(const Op& op, std::size_t operands) {
  return op.definition->zero_bias && operands + 1 == op.definition->operands.size();
}

tensor::Meaning meaning_of(const Op& op, std::span<const tensor::TensorType> operands) {
  std::vector<tensor::SymbolicTensor> tensors;
  std::vector<Shape> shapes;
  for (const tensor::TensorType& type : operands) {
    shapes.push_back(type.shape.value());
    tensors.push_back(
        tensor::SymbolicTensor::named(std::to_string(tensors.size()), type.element, shapes.back()));
  }
  if (lacks_bias(op, operands.size())) {
    tensors.emplace_back(operands[0].element, op.definition->zero_bias(op, shapes),
                         [](const tensor::Index&) { return tensor::real(0); });
  }
  return tensor::meaning(op, tensors);
}

bool slides(const Op& op) { return op.find("strides") != nullptr && op.find("pads") != nullptr; }

}  // namespace onnxsat::discovery
