// A symbolic attribute becomes a small int64 tensor that is computed at run time. Each dimension
// is read once with Shape and Gather, each term and each list is computed once, and every kind of
// term is first rewritten into those that all opsets have an operator for.

#include "frontend/normal/emitter.h"

#include <fmt/format.h>

#include <algorithm>

#include "frontend/normal/sizes.h"
#include "frontend/schema.h"

namespace onnxsat::frontend {
namespace {

using tensor::ElementType;
using tensor::kAbsent;
using tensor::Sort;
using tensor::Tensor;
using tensor::Term;
using tensor::TermKind;
using tensor::Terms;
using tensor::ValueId;

enum Place : std::uint8_t { kInputs, kOperands, kEarlier };

constexpr std::int64_t kLargestOffset = std::int64_t{1} << 32;

bool lacks_kernel(const Dialect& dialect, std::string_view type, ElementType element) {
  return std::ranges::any_of(dialect.missing_kernels, [&](const tensor::MissingKernel& missing) {
    return missing.element == element && missing.type == type &&
           dialect.opset < missing.before_opset;
  });
}

// Stands for the ONNX operator of that name.
Term operator_term(std::string_view type, Terms args) {
  return tensor::apply(type, Sort::integer, std::move(args));
}

bool is_operator_term(Term term) {
  return term.name() == "Div" || term.name() == "Mod" || term.name() == "Abs";
}

// Div rounds towards zero, and stops the program at a divisor of 0.
Term with_truncating_div(Term a, Term b) {
  const Term is_zero = equal(b, 0);
  const Term divisor = ite(is_zero, 1, b);
  const std::int64_t least = a.bounds().least;
  Term result = operator_term("Div", {a, divisor});
  if (least < 0 && least > -kLargestOffset && b.as_integer() > 0) {
    const Term offset = ceil_div(-least, b);
    result = operator_term("Div", {a + offset * b, b}) - offset;
  } else if (least < 0 || b.bounds().least < 0) {
    result = result - ite(less((a - result * divisor) * divisor, 0), 1, 0);
  }
  return ite(is_zero, 0, result);
}

// The same number in terms that the opset has operators for, if this kind is not one of them.
std::optional<Term> simpler_form(Term term, int opset) {
  const auto args = term.args();
  switch (term.kind()) {
    case TermKind::floor_div:
      return with_truncating_div(args[0], args[1]);
    case TermKind::modulo:
      if (opset >= 10 && args[1].bounds().least > 0)
        return operator_term("Mod", {args[0], args[1]});
      return args[0] - args[1] * with_truncating_div(args[0], args[1]);
    case TermKind::broadcast: {
      Term result = args.back();
      for (const Term size : args.first(args.size() - 1))
        result = ite(equal(size, 1), result, size);
      return result;
    }
    case TermKind::min:
    case TermKind::max: {
      if (opset >= 12) return std::nullopt;
      const Term sign = term.kind() == TermKind::max ? 1 : -1;
      Term result = args[0];
      for (const Term other : args.subspan(1)) {
        const Term distance = operator_term("Abs", {result - other});
        result = operator_term("Div", {result + other + sign * distance, 2});
      }
      return result;
    }
    case TermKind::at_most:
      if (opset >= 9) return std::nullopt;
      return equal(operator_term("Abs", {args[1] - args[0]}), args[1] - args[0]);
    default:
      return std::nullopt;
  }
}

// If the size is linear in the symbol.
std::pair<Term, Term> factor_and_offset(Term size, Term symbol) {
  const Term offset = substitute(size, symbol, 0);
  return {substitute(size, symbol, 1) - offset, offset};
}

bool is_subtracted(Term summand) {
  return summand.kind() == TermKind::multiply && summand.args()[0].as_integer().value_or(0) < 0;
}

}  // namespace

bool Emitter::TermsOrder::operator()(const Terms& a, const Terms& b) const {
  return std::ranges::lexicographical_compare(a, b, tensor::TermOrder());
}

Emitter::Emitter(tensor::Graph values, const Dialect& chosen)
    : graph(std::move(values)), dialect(chosen) {
  for (const ValueId input : graph.inputs) note_dimensions(input, places_[kInputs]);
  for (const ValueId capture : graph.captures) note_dimensions(capture, places_[kInputs]);
}

bool Emitter::supports(std::string_view type, ElementType element) const {
  return accepts_element(type, opset(), 0, element);
}

void Emitter::refuse(std::string cause) {
  if (problem.empty()) problem = std::move(cause);
}

std::string why_not_allowed(const tensor::Op& op, const tensor::HardLimits& limits) {
  if (limits.allows(op.type, op.domain)) return "";
  return fmt::format("the operator {} is not allowed", tensor::qualified_name(op.type, op.domain));
}

void Emitter::append(tensor::Node node) {
  refuse(why_not_allowed(node.op, dialect.limits));
  const std::string& type = node.op.type;
  if (node.op.domain.empty() && since_version(type, opset()) == 0) {
    refuse(fmt::format("it has no {}", type));
  }
  for (std::size_t i = 0; i < node.inputs.size() && node.op.domain.empty(); ++i) {
    if (node.inputs[i] == kAbsent) continue;
    const ElementType element = graph[node.inputs[i]].type.element;
    const bool is_data = i == (type == "Where" ? 1 : 0);
    if (is_data && lacks_kernel(dialect, type, element)) {
      refuse(fmt::format("the target's runtime has no {} for {}", type, to_string(element)));
    }
    if (accepts_element(type, opset(), static_cast<int>(i), element)) continue;
    refuse(fmt::format("its {} does not take {}", type, to_string(element)));
  }
  graph.nodes.push_back(std::move(node));
}

ValueId Emitter::add(std::string_view type, std::vector<ValueId> inputs,
                     std::vector<tensor::Attribute> attributes, ElementType element) {
  const ValueId result = graph.add_value({.type = {element}});
  append({{.type = std::string(type), .attributes = std::move(attributes)},
          std::move(inputs),
          {result}});
  return result;
}

void Emitter::alias(const tensor::Node& node, ValueId made) {
  aliases_[node.outputs[0]] = made;
  if (!graph[made].name.empty()) return;
  graph[made].name = graph[node.outputs[0]].name;
  if (!graph.nodes.empty() && graph.nodes.back().outputs == std::vector{made}) {
    graph.nodes.back().name = node.name;
  }
}

tensor::Graph Emitter::finish() && {
  const auto resolve = [&](ValueId& id) {
    if (const auto found = aliases_.find(id); found != aliases_.end()) id = found->second;
  };
  for (tensor::Node& node : graph.nodes) std::ranges::for_each(node.inputs, resolve);
  for (tensor::Output& output : graph.outputs) resolve(output.value);
  remove_dead_nodes(graph);
  return std::move(graph);
}

ValueId Emitter::constant(const Tensor& data) {
  const auto [entry, is_new] = constants_.emplace(data, kAbsent);
  if (is_new) entry->second = graph.add_constant(data);
  return entry->second;
}

ValueId Emitter::first_equal(ValueId stored) {
  return constants_.emplace(graph[stored].data.value(), stored).first->second;
}

void Emitter::note_dimensions(ValueId id, Dimensions& dimensions) const {
  if (id == kAbsent) return;
  const auto& shape = graph[id].type.shape;
  for (std::size_t axis = 0; shape && axis < shape->size(); ++axis) {
    if ((*shape)[axis].as_integer()) continue;
    dimensions.emplace((*shape)[axis], Dimension{id, static_cast<std::int64_t>(axis)});
  }
}

void Emitter::set_operands(std::vector<ValueId> operands) {
  places_[kOperands].clear();
  multiples_.clear();
  for (const ValueId operand : operands) {
    note_dimensions(operand, places_[kOperands]);
    if (operand == kAbsent) continue;
    for (const Term size : graph[operand].type.shape.value_or(Terms())) solve_for_symbol(size);
  }
}

void Emitter::solve_for_symbol(Term size) {
  if (size.kind() != TermKind::add && size.kind() != TermKind::multiply) return;
  const Terms symbols = symbols_of(size);
  if (symbols.size() != 1) return;
  const auto [factor, offset] = factor_and_offset(size, symbols[0]);
  if (factor.as_integer() > 0 && factor * symbols[0] + offset == size)
    multiples_.emplace(symbols[0], size);
}

void Emitter::offer_sizes(ValueId id) { note_dimensions(id, places_[kEarlier]); }

bool Emitter::can_compute(Term term) const { return can_compute(term, kEarlier); }

bool Emitter::can_compute(Term term, int reach) const {
  if (term.sort() == Sort::real) return false;
  if (positions_.contains(term)) return true;
  for (int place = 0; place <= reach; ++place) {
    if (places_[static_cast<std::size_t>(place)].contains(term)) return true;
  }
  if (reach == kEarlier && multiples_.contains(term)) return true;
  const TermKind kind = term.kind();
  if (kind == TermKind::symbol || kind == TermKind::read) return false;
  if (kind == TermKind::sum || kind == TermKind::maximum) return false;
  if (kind == TermKind::apply && !is_operator_term(term)) return false;
  return std::ranges::all_of(term.args(), [&](Term arg) { return can_compute(arg, reach); });
}

// Nothing if the term is better computed from its parts.
std::optional<Emitter::Dimension> Emitter::source_of(Term term) const {
  for (const Place place : {kInputs, kOperands, kEarlier}) {
    const auto found = places_[place].find(term);
    if (found == places_[place].end()) continue;
    // A choice between sizes takes two nodes, beside those that read them.
    const bool is_cheap = (place == kEarlier || term.size() <= kCheapTermSize) &&
                          term.kind() != TermKind::broadcast && term.kind() != TermKind::ite;
    if (place != kInputs && is_cheap && can_compute(term, place - 1)) return std::nullopt;
    return found->second;
  }
  return std::nullopt;
}

ValueId Emitter::shape_of(ValueId id) {
  const auto [entry, is_new] = shapes_.emplace(id, kAbsent);
  if (is_new) entry->second = add("Shape", {id}, {}, ElementType::int64);
  return entry->second;
}

// Dimensions of one value.
ValueId Emitter::gather_run(const Terms& terms) {
  if (const auto found = lists_.find(terms); found != lists_.end()) return found->second;
  const ValueId source = source_of(terms[0]).value().value;
  ValueId result = shape_of(source);
  if (graph[source].type.shape != terms) {
    std::vector<std::int64_t> axes;
    for (const Term term : terms) axes.push_back(source_of(term).value().axis);
    result = add("Gather", {result, constant(Tensor::list(axes))}, {}, ElementType::int64);
  }
  return lists_[terms] = result;
}

ValueId Emitter::list(const Terms& terms) {
  if (const auto numbers = to_integers(terms)) return constant(Tensor::list(*numbers));
  if (const auto found = lists_.find(terms); found != lists_.end()) return found->second;
  const auto source_value = [&](Term term) {
    const auto source = source_of(term);
    return source ? source->value : kAbsent;
  };
  const auto dynamic = std::ranges::find_if(terms, [](Term term) { return !term.as_integer(); });
  const ValueId nearest = source_value(*dynamic);
  if (nearest != kAbsent && graph[nearest].type.shape == terms) return shape_of(nearest);

  std::vector<ValueId> pieces;
  for (auto begin = terms.begin(); begin != terms.end();) {
    const bool literal = begin->as_integer().has_value();
    const ValueId source = source_value(*begin);
    const auto end = std::find_if_not(begin + 1, terms.end(), [&](Term term) {
      return literal ? term.as_integer().has_value()
                     : source != kAbsent && source_value(term) == source;
    });
    if (literal) {
      pieces.push_back(list({begin, end}));
    } else {
      pieces.push_back(source != kAbsent ? gather_run({begin, end}) : number(*begin, false));
    }
    begin = end;
  }
  if (pieces.size() == 1) return pieces[0];
  return lists_[terms] = add("Concat", pieces, {{"axis", Term(0)}}, ElementType::int64);
}

ValueId Emitter::number(Term term, bool scalar) {
  auto& known = numbers_[scalar ? 1 : 0];
  if (const auto found = known.find(term); found != known.end()) return found->second;
  const ValueId result = compute(term, scalar);
  return known[term] = result;
}

Term Emitter::positions(Term count, std::int64_t later_axes) {
  const Term symbol = tensor::dimension(fmt::format("#below {} {}", count.hash(), later_axes));
  if (!positions_.insert(symbol).second) return symbol;
  ValueId made =
      add("Range", {number(0, true), number(count, true), number(1, true)}, {}, ElementType::int64);
  if (later_axes > 0) {
    Terms column(static_cast<std::size_t>(later_axes) + 1, 1);
    column[0] = -1;
    made = add("Reshape", {made, list(column)}, {}, ElementType::int64);
  }
  numbers_[0][symbol] = made;
  return symbol;
}

ValueId Emitter::combine(std::string_view type, std::span<const Term> terms, bool scalar,
                         ElementType element) {
  ValueId result = number(terms[0], scalar);
  if (terms.size() == 1) return add(type, {result}, {}, element);
  for (const Term term : terms.subspan(1)) {
    result = add(type, {result, number(term, scalar)}, {}, element);
  }
  return result;
}

ValueId Emitter::compute_from_multiple(Term symbol, bool scalar) {
  const Term size = multiples_.at(symbol);
  const auto [factor, offset] = factor_and_offset(size, symbol);
  ValueId result = number(size, scalar);
  if (offset != Term(0))
    result = add("Sub", {result, number(offset, scalar)}, {}, ElementType::int64);
  if (factor != Term(1))
    result = add("Div", {result, number(factor, scalar)}, {}, ElementType::int64);
  return result;
}

ValueId Emitter::compute_sum(Term term, bool scalar) {
  Terms added;
  Terms subtracted;
  for (const Term summand : term.args()) {
    is_subtracted(summand) ? subtracted.push_back(-summand) : added.push_back(summand);
  }
  if (subtracted.empty()) return combine("Add", added, scalar, ElementType::int64);
  subtracted.insert(subtracted.begin(), tensor::add(added));
  return combine("Sub", subtracted, scalar, ElementType::int64);
}

ValueId Emitter::compute_choice(Term term, bool scalar) {
  const auto args = term.args();
  if (term.sort() == Sort::boolean) {
    const ValueId then = combine("And", Terms{args[0], args[1]}, scalar, ElementType::boolean);
    const ValueId otherwise =
        combine("And", Terms{!args[0], args[2]}, scalar, ElementType::boolean);
    return add("Or", {then, otherwise}, {}, ElementType::boolean);
  }
  const ValueId condition = number(args[0], scalar);
  const bool is_indicator = args[1] == Term(1) && args[2] == Term(0);
  if (opset() >= 9 && !is_indicator) {
    return add("Where", {condition, number(args[1], scalar), number(args[2], scalar)}, {},
               ElementType::int64);
  }
  const Term to = static_cast<int>(ElementType::int64);
  const ValueId chosen = add("Cast", {condition}, {{"to", to}}, ElementType::int64);
  if (is_indicator) return chosen;
  const ValueId change =
      add("Mul", {chosen, number(args[1] - args[2], scalar)}, {}, ElementType::int64);
  return add("Add", {change, number(args[2], scalar)}, {}, ElementType::int64);
}

ValueId Emitter::compute(Term term, bool scalar) {
  const ElementType element =
      term.sort() == Sort::boolean ? ElementType::boolean : ElementType::int64;
  if (!can_compute(term)) {
    refuse(fmt::format("the size {} cannot be read at run time", to_string(term)));
    return number(0, scalar);
  }
  if (term.kind() == TermKind::literal) {
    const Tensor value = Tensor::scalar(element, evaluate(term).value());
    return constant(scalar ? value : value.reshaped({1}));
  }
  if (const auto source = source_of(term)) {
    if (!scalar) return gather_run({term});
    const ValueId axis = constant(Tensor::scalar(element, source->axis));
    return add("Gather", {shape_of(source->value), axis}, {}, element);
  }
  if (term.kind() == TermKind::symbol) return compute_from_multiple(term, scalar);
  if (const auto simpler = simpler_form(term, opset()); simpler && *simpler != term) {
    return number(*simpler, scalar);
  }
  const auto args = term.args();
  switch (term.kind()) {
    case TermKind::add:
      return compute_sum(term, scalar);
    case TermKind::ite:
      return compute_choice(term, scalar);
    case TermKind::at_most:
      if (opset() >= 12) return combine("LessOrEqual", args, scalar, element);
      return add("Not", {combine("Greater", args, scalar, element)}, {}, element);
    default:
      break;
  }
  static const std::map<TermKind, std::string_view> kOperators = {
      {TermKind::multiply, "Mul"},  {TermKind::min, "Min"},      {TermKind::max, "Max"},
      {TermKind::equal, "Equal"},   {TermKind::negation, "Not"}, {TermKind::conjunction, "And"},
      {TermKind::disjunction, "Or"}};
  const bool named = term.kind() == TermKind::apply;
  return combine(named ? term.name() : kOperators.at(term.kind()), args, scalar, element);
}

}  // namespace onnxsat::frontend
