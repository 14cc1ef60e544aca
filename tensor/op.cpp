#include "tensor/op.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/error.h"
#include "io/wording.h"
#include "tensor/operator.h"

namespace onnxsat::tensor {
namespace {

[[noreturn]] void lacks(const Op& op, std::string_view name, std::string_view kind) {
  throw Error(
      "", fmt::format("{} has no attribute '{}' that is {}", io::printable(op.type), name, kind));
}

template <typename Value>
const Value& attribute_as(const Op& op, std::string_view name, std::string_view kind) {
  const Value* value = std::get_if<Value>(op.find(name));
  if (value == nullptr) lacks(op, name, kind);
  return *value;
}

std::uint64_t hash_of(const AttributeValue& value) {
  if (const auto* term = std::get_if<Term>(&value)) return term->hash();
  if (const auto* text = std::get_if<std::string>(&value)) return std::hash<std::string>()(*text);
  if (const auto* tensor = std::get_if<Tensor>(&value)) return tensor->hash();
  if (const auto* body = std::get_if<Body>(&value)) return std::hash<Body>()(*body);
  std::uint64_t hash = value.index();
  if (const auto* terms = std::get_if<Terms>(&value)) {
    for (const Term term : *terms) hash = hash * 31 + term.hash();
  }
  return hash;
}

bool is_default(const Op& op, const Attribute& attribute) {
  const AttributeSpec* spec =
      op.definition != nullptr ? op.definition->attribute(attribute.name) : nullptr;
  if (spec == nullptr || !spec->fallback || spec->kind == AttributeKind::axis) return false;
  const auto* terms = std::get_if<Terms>(&attribute.value);
  if (terms == nullptr) return attribute.value == *spec->fallback;
  return std::ranges::all_of(*terms,
                             [&](Term term) { return AttributeValue(term) == *spec->fallback; });
}

std::string value_text(const AttributeValue& value) {
  if (const auto* term = std::get_if<Term>(&value)) return to_string(*term);
  if (const auto* terms = std::get_if<Terms>(&value)) return to_string(*terms);
  if (const auto* text = std::get_if<std::string>(&value)) return '"' + io::printable(*text) + '"';
  if (const auto* tensor = std::get_if<Tensor>(&value)) return to_string(tensor->type());
  return "...";
}

}  // namespace

const AttributeValue* Op::find(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &found->value;
}

Term Op::term(std::string_view name) const { return attribute_as<Term>(*this, name, "a number"); }

const Terms& Op::terms(std::string_view name) const {
  return attribute_as<Terms>(*this, name, "a list of integers");
}

std::int64_t Op::integer(std::string_view name) const {
  const auto value = term(name).as_integer();
  if (!value) lacks(*this, name, "a known integer");
  return *value;
}

std::vector<std::int64_t> Op::integers(std::string_view name) const {
  auto values = to_integers(terms(name));
  if (!values) lacks(*this, name, "a list of known integers");
  return std::move(*values);
}

double Op::number(std::string_view name) const {
  const auto value = evaluate(term(name));
  if (!value) lacks(*this, name, "a known number");
  return to_double(*value);
}

const std::string& Op::text(std::string_view name) const {
  return attribute_as<std::string>(*this, name, "a string");
}

void Op::set(std::string_view name, AttributeValue value) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  if (found == attributes.end()) {
    attributes.emplace_back(std::string(name), std::move(value));
  } else {
    found->value = std::move(value);
  }
}

std::uint64_t Op::hash() const {
  std::uint64_t hash = std::hash<std::string>()(type);
  for (const Attribute& attribute : attributes) hash = hash * 1000003 + hash_of(attribute.value);
  return hash;
}

std::string to_string(const Op& op) {
  std::string listed;
  for (const Attribute& attribute : op.attributes) {
    if (is_default(op, attribute)) continue;
    listed += fmt::format("{}{}={}", listed.empty() ? "<" : ", ", io::printable(attribute.name),
                          value_text(attribute.value));
  }
  const std::string name = op.domain.empty() ? op.type : op.domain + "." + op.type;
  return io::printable(name) + (listed.empty() ? "" : listed + ">");
}

}  // namespace onnxsat::tensor
