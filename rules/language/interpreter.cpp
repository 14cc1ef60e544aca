#include "rules/language/interpreter.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>

#include "io/wording.h"

namespace onnxsat::rules {

using namespace tensor;
using Kind = Expr::Kind;

int Chooser::choose(int count) {
  if (count <= 0) throw DoesNotApply();
  if (position_ == choices_.size()) choices_.emplace_back(0, count);
  return choices_[position_++].taken;
}

bool Chooser::next() {
  choices_.resize(position_);
  position_ = 0;
  while (!choices_.empty() && ++choices_.back().taken == choices_.back().count) choices_.pop_back();
  return !choices_.empty();
}

std::optional<Term> predefined(std::string_view name) {
  if (name.size() == 2 && name[0] == 'i' && name[1] >= '0' && name[1] <= '5')
    return table_index(name[1] - '0');
  if (name == "pi") return real(std::numbers::pi);
  if (name == "inf") return real(INFINITY);
  if (name == "true" || name == "false") return truth(name == "true");
  if (const auto type = element_type_named(name)) return static_cast<int>(*type);
  return std::nullopt;
}

void Interpreter::fail(const Expr& expr, std::string_view cause) const {
  throw rule.error_at(expr.offset, cause);
}

const rules::Value* Interpreter::find(std::string_view name) const {
  for (const auto& [bound, value] : std::views::reverse(bindings_)) {
    if (bound == name) return &value;
  }
  return nullptr;
}

bool Interpreter::is_open(const Expr& expr) const {
  return expr.kind == Kind::name &&
         (expr.name == "_" || (find(expr.name) == nullptr && !predefined(expr.name)));
}

rules::Value Interpreter::evaluate(const Expr& expr) {
  switch (expr.kind) {
    case Kind::integer:
      return Term(expr.integer);
    case Kind::real:
      return real(expr.real);
    case Kind::text:
      return expr.name;
    case Kind::name:
      if (const rules::Value* value = find(expr.name)) return *value;
      if (const auto constant = predefined(expr.name)) return *constant;
      fail(expr, fmt::format("'{}' is not bound here", io::printable(expr.name)));
    case Kind::list: {
      Terms terms;
      for (const Expr& item : expr.args) {
        terms.append_range(item.kind == Kind::spread ? list(item.args[0]) : Terms{number(item)});
      }
      return terms;
    }
    case Kind::call:
      return call_function(*this, expr);
    case Kind::node:
      return node(expr);
    case Kind::index:
    case Kind::range:
      return indexed(expr);
    default:
      fail(expr, "'...' belongs in a list, or among operands or attributes");
  }
}

Term Interpreter::number(const Expr& expr) {
  const rules::Value value = evaluate(expr);
  const auto* term = std::get_if<Term>(&value);
  if (term == nullptr || term->sort() == Sort::boolean) fail(expr, "expected a number here");
  return *term;
}

Term Interpreter::condition(const Expr& expr) {
  const rules::Value value = evaluate(expr);
  const auto* term = std::get_if<Term>(&value);
  if (term == nullptr || term->sort() != Sort::boolean) fail(expr, "expected a condition here");
  return *term;
}

Terms Interpreter::list(const Expr& expr) {
  rules::Value value = evaluate(expr);
  auto* terms = std::get_if<Terms>(&value);
  if (terms == nullptr) fail(expr, "expected a list here");
  return std::move(*terms);
}

ValueId Interpreter::tensor_of(const Expr& expr, std::optional<ElementType> scalar_type) {
  const rules::Value value = evaluate(expr);
  if (const auto* id = std::get_if<ValueId>(&value)) return *id;
  const auto* term = std::get_if<Term>(&value);
  if (term == nullptr || !scalar_type) fail(expr, "expected a tensor here");
  return filled(*scalar_type, {}, *term);
}

// Positions count from the end if negative. A symbolic one chooses among the entries.
rules::Value Interpreter::indexed(const Expr& expr) {
  const Terms terms = list(expr.args[0]);
  const std::int64_t size = std::ssize(terms);
  const auto position = [&](const Expr& given, std::int64_t greatest) {
    const auto known = number(given).as_integer();
    if (!known) fail(given, "this position must be a known whole number");
    const std::int64_t from_start = *known < 0 ? *known + size : *known;
    if (from_start < 0 || from_start > greatest) throw DoesNotApply();
    return from_start;
  };
  if (expr.kind == Kind::range) {
    const std::int64_t end = expr.args.size() == 3 ? position(expr.args[2], size) : size;
    return Terms(terms.begin() + position(expr.args[1], end), terms.begin() + end);
  }
  const Term index = number(expr.args[1]);
  if (index.kind() == TermKind::literal || terms.empty())
    return terms[position(expr.args[1], size - 1)];
  Term result = terms.back();
  for (std::int64_t i = size - 1; i-- > 0;)
    result = ite(equal(index, i) || equal(index, i - size), terms[i], result);
  return result;
}

AttributeValue Interpreter::attribute(const Expr& expr, const AttributeSpec& spec) {
  rules::Value value = evaluate(expr);
  const bool wants_list = spec.kind == AttributeKind::axes ||
                          spec.kind == AttributeKind::permutation ||
                          spec.kind >= AttributeKind::sizes;
  if (auto* terms = std::get_if<Terms>(&value); terms != nullptr && wants_list)
    return std::move(*terms);
  const bool wants_text = spec.kind == AttributeKind::choice;
  if (auto* text = std::get_if<std::string>(&value); text != nullptr && wants_text)
    return std::move(*text);
  const auto* term = std::get_if<Term>(&value);
  if (term == nullptr || wants_list || wants_text) {
    fail(expr, fmt::format("'{}' takes {}", spec.name,
                           wants_list ? "a list" : (wants_text ? "a text" : "a number")));
  }
  // Only a Table, whose `value` has no default, holds other things than floats.
  return spec.kind == AttributeKind::real && spec.fallback ? to_real(*term) : *term;
}

ValueId Interpreter::filled(ElementType type, Shape shape, Term value) {
  std::vector<Attribute> attributes;
  attributes.emplace_back("type", Term(static_cast<int>(type)));
  attributes.emplace_back("shape", std::move(shape));
  attributes.emplace_back("value", value);
  return add_node(make_op("Table", std::move(attributes), 0), {});
}

ValueId Interpreter::add_node(Op op, std::vector<ValueId> operands) {
  const Operator& definition = *op.definition;
  if (definition.zero_bias && operands.size() < definition.operands.size()) {
    std::vector<Shape> shapes;
    for (const ValueId operand : operands)
      shapes.push_back(graph[operand].type.shape.value_or(Shape()));
    operands.push_back(
        filled(graph[operands[0]].type.element, definition.zero_bias(op, shapes), 0));
  }
  const Meaning defined = meaning(op, graph.types_of(operands));
  const ValueId output = graph.add_value({"", {defined.result.element, defined.result.shape}});
  graph.nodes.push_back({std::move(op), std::move(operands), {output}});
  if (defined.never_valid()) throw InvalidNode{output};
  return output;
}

// A number among the operands is a scalar of the type of the data before it.
rules::Value Interpreter::node(const Expr& expr) {
  const Operator& definition = *find_operator(expr.name);
  ElementType data = element;
  std::vector<ValueId> operands;
  for (const Expr& operand : expr.args) {
    const Role role =
        definition.operands[std::min(operands.size(), definition.operands.size() - 1)];
    const ElementType other = role == Role::indices ? ElementType::int64 : ElementType::boolean;
    operands.push_back(tensor_of(operand, role == Role::data ? data : other));
    if (role == Role::data) data = graph[operands.back()].type.element;
  }
  std::vector<Attribute> attributes;
  for (const Expr& given : expr.attributes) {
    attributes.emplace_back(given.name,
                            attribute(given.args[0], *definition.attribute(given.name)));
  }
  if (definition.attribute("type") != nullptr &&
      !std::ranges::contains(attributes, "type", &Attribute::name))
    attributes.emplace_back("type", Term(static_cast<int>(element)));
  const std::size_t rank =
      operands.empty() ? 0 : graph[operands[0]].type.shape.value_or(Shape()).size();
  Op op = make_op(expr.name, std::move(attributes), static_cast<int>(rank));
  const bool keeps_shape =
      (op.is("Reshape") || op.is("Expand")) && graph[operands[0]].type.shape == op.terms("shape");
  return keeps_shape ? operands[0] : add_node(std::move(op), std::move(operands));
}

bool Interpreter::require(Term condition) {
  if (!condition.is_true()) conditions.push_back(condition);
  return !condition.is_false();
}

bool Interpreter::unify(const Expr& pattern, const rules::Value& value) {
  if (is_open(pattern)) {
    if (pattern.name != "_") bind(pattern.name, value);
    return true;
  }
  const auto* terms = std::get_if<Terms>(&value);
  if (terms != nullptr && pattern.kind == Kind::list) return unify_list(pattern, *terms);
  if (terms != nullptr) return require(all_equal(list(pattern), *terms));
  const auto* term = std::get_if<Term>(&value);
  if (term == nullptr) return evaluate(pattern) == value;
  const bool rounded = term->sort() == Sort::real && pattern.kind != Kind::name;
  return require(rounded ? knowledge.near(*term, number(pattern)) : equal(*term, number(pattern)));
}

bool Interpreter::unify_attribute(const Expr& pattern, const AttributeValue& value) {
  if (const auto* terms = std::get_if<Terms>(&value)) return unify(pattern, *terms);
  if (const auto* text = std::get_if<std::string>(&value)) return unify(pattern, *text);
  const Term term = std::get<Term>(value);
  return unify(pattern, term.sort() == Sort::boolean ? to_real(term) : term);
}

bool Interpreter::unify_list(const Expr& pattern, const Terms& terms) {
  const auto is_run = [](const Expr& item) { return item.kind == Kind::spread; };
  auto next = terms.begin();
  for (auto item = pattern.args.begin(); item != pattern.args.end(); ++item) {
    if (!is_run(*item)) {
      if (next == terms.end() || !unify(*item, *next++)) return false;
      continue;
    }
    const std::ranges::subrange later(item + 1, pattern.args.end());
    const auto later_runs = std::ranges::count_if(later, is_run);
    const auto room = (terms.end() - next) - (std::ssize(later) - later_runs);
    if (room < 0) return false;
    auto length = room;
    if (!is_open(item->args[0])) {
      length = std::ssize(list(item->args[0]));
    } else if (later_runs > 0) {
      length = chooser.choose(static_cast<int>(room) + 1);
    }
    if (length > room || !unify(item->args[0], Terms(next, next + length))) return false;
    next += length;
  }
  return next == terms.end();
}

bool Interpreter::check_guards(const Variant& variant) {
  for (const Assignment& assignment : variant.let)
    bind(assignment.name, evaluate(assignment.value));
  return std::ranges::all_of(variant.where,
                             [&](const Expr& guard) { return require(condition(guard)); });
}

bool Interpreter::is_safe(const Variant& variant) {
  return std::ranges::all_of(variant.safe, [&](const Expr& test) {
    return tensor::evaluate(condition(test)) == Scalar(true);
  });
}

bool Interpreter::is_preferred(const Variant& variant) {
  return std::ranges::none_of(variant.prefer,
                              [&](const Expr& test) { return condition(test).is_false(); });
}

std::vector<ValueId> Interpreter::build(const Variant& variant) {
  for (const Assignment& assignment : variant.build) {
    const bool is_root = variant.step_named(assignment.name).has_value();
    bind(assignment.name, is_root ? tensor_of(assignment.value) : evaluate(assignment.value));
  }
  std::vector<ValueId> results;
  for (const std::size_t root : variant.roots)
    results.push_back(std::get<ValueId>(*find(variant.steps[root].name)));
  return results;
}

}  // namespace onnxsat::rules
