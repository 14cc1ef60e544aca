// Exporters compute shapes with ordinary operators: Shape, Gather, Unsqueeze, Concat, Reshape. We
// run those on terms instead of numbers, with the operator table's own element formulas, so that a
// Reshape learns that its target is [batch, sequence, 12, 64]. The nodes stay in the draft until
// the end, because a reader that turns out to be opaque needs them as data.

#include "frontend/normal/draft.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "frontend/lower.h"
#include "frontend/normal/sizes.h"
#include "tensor/likely_size.h"
#include "tensor/operator.h"

namespace onnxsat::frontend {
namespace {

using tensor::ElementType;
using tensor::Index;
using tensor::kAbsent;
using tensor::Node;
using tensor::Sort;
using tensor::SymbolicTensor;
using tensor::Tensor;
using tensor::TensorType;
using tensor::Term;
using tensor::TermKind;
using tensor::Terms;
using tensor::ValueId;

constexpr std::int64_t kTrackedElements = 64;
constexpr std::int64_t kComputedElements = 1024;
constexpr int kTrackedTermSize = 200;

bool has_at_most(const TensorType& type, std::int64_t elements) {
  return static_count(type).value_or(INT64_MAX) <= elements;
}

bool is_trackable(const TensorType& type) {
  const bool discrete = is_integer(type.element) || type.element == ElementType::boolean;
  return discrete && type.element != ElementType::uint64 && has_at_most(type, kTrackedElements);
}

// A runtime's Log or Pow may differ in the last bit, which a Floor after it makes a whole step.
bool rounds_as_its_formula(const tensor::Op& op, ElementType element) {
  constexpr std::array kExact = {"Identity", "Cast",   "Reshape", "Transpose", "Slice", "Concat",
                                 "Gather",   "Expand", "Tile",    "Where",     "Neg",   "Abs",
                                 "Floor",    "Ceil",   "Max",     "Min"};
  constexpr std::array kRoundedOnce = {"Add", "Sub", "Mul", "Div", "Sqrt", "Reciprocal"};
  return !is_float(element) || std::ranges::contains(kExact, op.type) ||
         (element != ElementType::float64 && std::ranges::contains(kRoundedOnce, op.type));
}

std::vector<Index> indices_of(const tensor::Shape& shape) {
  std::vector<Index> result = {Index{}};
  if (std::ranges::contains(shape, Term(0))) return {};
  for (const Term size : shape) {
    std::vector<Index> longer;
    for (const Index& index : result) {
      for (std::int64_t i = 0; i < size.as_integer().value_or(0); ++i) {
        longer.emplace_back(index).emplace_back(i);
      }
    }
    result = std::move(longer);
  }
  return result;
}

SymbolicTensor tensor_of(const TensorType& type, const Terms& elements) {
  const tensor::Shape& shape = type.shape.value();
  const Term filler = type.element == ElementType::boolean ? tensor::truth(false) : Term(0);
  const auto element_at = [shape, elements, filler](const Index& index) {
    Term position = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      position = position * shape[axis] + index[axis];
    }
    if (const auto known = position.as_integer()) {
      const bool inside = *known >= 0 && *known < std::ssize(elements);
      return inside ? elements[static_cast<std::size_t>(*known)] : filler;
    }
    Term result = elements.empty() ? filler : elements.back();
    for (std::int64_t i = std::ssize(elements) - 2; i >= 0; --i) {
      result = ite(equal(position, i), elements[static_cast<std::size_t>(i)], result);
    }
    return result;
  };
  return {type.element, shape, element_at};
}

// Without the Casts between integers, which change nothing where the result fits its type.
Term without_casts(Term term, const Normalization& shared) {
  return substitute(term, [&](Term part) -> std::optional<Term> {
    if (part.kind() != TermKind::apply || part.args()[0].sort() != Sort::integer)
      return std::nullopt;
    const bool goes =
        part.name() == "to_int64" || (part.name() == "to_int32" && !shared.options.exact_empty);
    return goes ? std::optional(without_casts(part.args()[0], shared)) : std::nullopt;
  });
}

bool is_size_arithmetic(Term term) {
  const TermKind kind = term.kind();
  if (term.sort() == Sort::real || term.size() > kTrackedTermSize) return false;
  if (kind == TermKind::apply || kind == TermKind::read) return false;
  if (kind == TermKind::sum || kind == TermKind::maximum) return false;
  return std::ranges::all_of(term.args(), is_size_arithmetic);
}

// Whether a node that is dropped leaves nothing to check behind.
bool is_valid(const tensor::Meaning& meaning, bool surely) {
  const auto passes = [&](Term holds) { return surely ? holds.is_true() : !holds.is_false(); };
  for (const tensor::Condition& condition : meaning.conditions) {
    if (!passes(condition.holds)) return false;
  }
  for (const tensor::ElementCondition& condition : meaning.element_conditions) {
    for (const Index& index : indices_of(condition.extents)) {
      if (!passes(condition.holds(index))) return false;
    }
  }
  return true;
}

Terms shape_part(const tensor::Op& op, const tensor::Shape& shape) {
  const auto rank = std::ssize(shape);
  const auto bound = [&](std::string_view name, std::int64_t fallback) {
    const auto* term = op.find(name) != nullptr ? std::get_if<Term>(op.find(name)) : nullptr;
    const std::int64_t given = term != nullptr ? term->as_integer().value_or(fallback) : fallback;
    return std::clamp<std::int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  const std::int64_t start = bound("start", 0);
  return {shape.begin() + start, shape.begin() + std::max(start, bound("end", rank))};
}

}  // namespace

std::optional<std::int64_t> static_count(const TensorType& type) {
  return static_bytes(TensorType{ElementType::uint8, type.shape});
}

Term Normalization::fresh_size(std::optional<Term> hint) {
  const std::string name = "?" + std::to_string(fresh_symbols++);
  const bool is_useful = hint && !is_too_long(*hint) && !is_too_long(tensor::likely(*hint));
  return is_useful ? tensor::hinted_dimension(name, *hint) : tensor::dimension(name);
}

tensor::Shape Normalization::fresh_shape(std::size_t rank) {
  tensor::Shape shape(rank);
  std::ranges::generate(shape, [&] { return fresh_size(); });
  return shape;
}

Draft::Knowledge& Draft::about(ValueId id) {
  knowledge_.resize(graph.values.size());
  return knowledge_[index_of(id)];
}

void Draft::begin() {
  for (const ValueId input : graph.inputs) about(input).is_input = true;
  readable_ = readable_sizes(graph);
  graph.assumed = shared.assumed;
}

bool Draft::can_write(const Node& node) const {
  return can_express(node.op, graph.types_of(node.inputs), readable_,
                     {shared.opset, false, shared.options.missing_kernels});
}

bool Draft::is_constant(ValueId id) {
  return id == kAbsent || about(id).constant || (graph[id].data && !about(id).is_input);
}

std::optional<Tensor> Draft::known_data(ValueId id) {
  return graph[id].data && !about(id).is_input ? graph[id].data : about(id).data;
}

std::optional<Tensor> Draft::compute_small(const Node& node) {
  const bool reads_little = node.op.is("Gather") || node.op.is("Slice");
  bool has_formula = rounds_as_its_formula(node.op, graph[node.outputs[0]].type.element);
  std::vector<Tensor> operands;
  for (const ValueId input : node.inputs) {
    const auto operand = known_data(input);
    if (!operand || (!reads_little && operand->count() > kComputedElements)) return std::nullopt;
    // Formulas are over int64 and the reals, which have no NaN.
    has_formula &=
        reads_little || (operand->element() != ElementType::uint64 && operand->is_finite());
    operands.push_back(*operand);
  }
  if (has_formula) return compute(node.op, operands);
  if (!shared.options.evaluate || !can_write(node)) return std::nullopt;
  tensor::Graph lone;
  std::vector<ValueId> inputs;
  for (const Tensor& operand : operands) inputs.push_back(lone.add_constant(operand));
  lone.add_output("result", lone.add(node.op.type, inputs, node.op.attributes));
  const auto results = shared.options.evaluate(lower(lone, {.opsets = {{"", shared.opset}}}));
  return results && results->size() == 1 ? std::optional(results->front()) : std::nullopt;
}

std::optional<Tensor> Draft::data(ValueId id) {
  if (id == kAbsent || !is_constant(id)) return std::nullopt;
  std::vector<ValueId> pending = {id};
  while (!pending.empty()) {
    const ValueId next = pending.back();
    if (known_data(next) || !has_at_most(graph[next].type, kComputedElements) ||
        graph.nodes[about(next).producer].op.definition == nullptr) {
      pending.pop_back();
      continue;
    }
    const Node& node = graph.nodes[about(next).producer];
    if (!std::exchange(about(next).data_was_sought, true)) {
      for (const ValueId input : node.inputs) {
        if (!about(input).data_was_sought) pending.push_back(input);
      }
      continue;
    }
    pending.pop_back();
    about(next).data = compute_small(node);
  }
  return known_data(id);
}

std::optional<Terms> Draft::elements(ValueId id) {
  if (id == kAbsent) return std::nullopt;
  if (about(id).elements) return about(id).elements;
  const ElementType element = graph[id].type.element;
  if (!is_plain(element) || is_float(element)) return std::nullopt;
  const auto constant = data(id);
  if (!constant || constant->count() > kComputedElements) return std::nullopt;
  Terms result;
  for (std::int64_t i = 0; i < constant->count(); ++i) {
    result.push_back(tensor::to_term(constant->at(i)));
  }
  return result;
}

void Draft::set_elements(ValueId id, const Terms& elements) {
  const TensorType& type = graph[id].type;
  if (!is_trackable(type) || static_count(type) != std::ssize(elements)) return;
  std::vector<tensor::Scalar> numbers;
  for (const Term element : elements) {
    if (element.kind() == TermKind::literal) numbers.push_back(evaluate(element).value());
  }
  if (numbers.size() == elements.size()) {
    const auto sizes = to_integers(type.shape.value()).value();
    graph[id].data = Tensor::from_scalars(type.element, sizes, numbers);
  } else {
    about(id).elements = elements;
    about(id).from_sizes = true;
  }
}

void Draft::study_nodes(std::size_t first) {
  for (std::size_t position = first; position < graph.nodes.size(); ++position) {
    const Node& node = graph.nodes[position];
    const bool needs_sizes = node.op.definition != nullptr && !sizes_needed(node.op).empty();
    const bool constant =
        node.op.deterministic && !needs_sizes && node.op.type != "DequantizeLinear" &&
        std::ranges::all_of(node.inputs, [&](ValueId input) { return is_constant(input); });
    for (const ValueId output : node.outputs) {
      if (output == kAbsent) continue;
      about(output).producer = static_cast<std::uint32_t>(position);
      about(output).constant = constant;
    }
    if (node.outputs.size() == 1 && node.outputs[0] != kAbsent) study(node);
  }
}

void Draft::learn_from_nodes(std::size_t first) {
  const auto is_static = [&](ValueId id) { return static_count(graph[id].type).has_value(); };
  for (const Node& node : std::span(graph.nodes).subspan(first)) {
    if (std::ranges::all_of(node.inputs, is_static)) continue;
    for (const auto& condition : meaning(node.op, graph.types_of(node.inputs)).conditions)
      known.learn(condition.holds);
  }
}

void Draft::study(const Node& node) {
  const ValueId result = node.outputs[0];
  if (!is_trackable(graph[result].type) || graph[result].data || shared.opset < 7) return;
  if (std::ranges::contains(node.inputs, kAbsent)) return;
  const bool modelled = node.op.definition != nullptr;
  if (modelled && about(result).constant) {
    graph[result].data = data(result);
  } else {
    auto tracked = track_reduction(node);
    if (!tracked) tracked = modelled ? track_modelled(node) : track_opaque(node);
    const auto is_exact = [&](Term term) {
      return is_size_arithmetic(term) && known.fits(term, graph[result].type.element);
    };
    if (tracked && std::ranges::all_of(*tracked, is_exact)) set_elements(result, *tracked);
  }
  if (!graph[result].data && !about(result).elements) return;
  for (const ValueId input : node.inputs) {
    if (about(input).from_sizes || !static_count(graph[input].type)) {
      about(result).from_sizes = true;
    }
  }
}

std::optional<Terms> Draft::track_modelled(const Node& node) {
  std::vector<SymbolicTensor> operands;
  for (const ValueId input : node.inputs) {
    if (!is_trackable(graph[input].type)) return std::nullopt;
    const auto values = elements(input);
    if (!values) return std::nullopt;
    operands.push_back(tensor_of(graph[input].type, *values));
  }
  const tensor::Meaning meaning = tensor::meaning(node.op, operands);
  if (!is_valid(meaning, shared.options.exact_empty)) return std::nullopt;
  Terms result;
  for (const Index& index : indices_of(meaning.result.shape)) {
    result.push_back(without_casts(meaning.result(index), shared));
  }
  // A tool keeps a count from 0 with a Max, and each layer's would make the sizes longer.
  if (shared.options.exact_empty && node.op.is("Max")) {
    for (Term& size : result) {
      if (size.kind() != TermKind::max || !std::ranges::contains(size.args(), Term(1))) continue;
      const Term count = size.args()[size.args()[0] == Term(1) ? 1 : 0];
      if (known.is_positive(count)) size = count;
    }
  }
  // The exported form of expand() asks of each size whether it is -1.
  if (node.op.is("Equal")) {
    for (const ValueId input : node.inputs) {
      for (const Term size : elements(input).value_or(Terms{})) {
        if (size.sort() != Sort::integer || !known.is_nonnegative(size)) continue;
        std::ranges::replace(result, equal(size, -1), tensor::truth(false));
      }
    }
  }
  return result;
}

std::optional<Terms> Draft::track_opaque(const Node& node) {
  if (node.inputs.empty()) return std::nullopt;
  const auto& shape = graph[node.inputs[0]].type.shape;
  if (node.op.is_opaque("Shape") && shape) {
    known.learn_shape(*shape);
    return shape_part(node.op, *shape);
  }
  if (node.op.is_opaque("Size") && shape) {
    known.learn_shape(*shape);
    return Terms{product(*shape)};
  }
  if (node.op.is_opaque("Mod") && node.inputs.size() == 2) {
    auto dividends = elements(node.inputs[0]);
    const auto divisor = elements(node.inputs[1]);
    if (!dividends || !divisor || divisor->size() != 1 || divisor->front().bounds().least < 1) {
      return std::nullopt;
    }
    for (Term& element : *dividends) {
      if (!known.is_nonnegative(element)) return std::nullopt;
      element = modulo(element, divisor->front());
    }
    return dividends;
  }
  return std::nullopt;
}

// A reduction to one element, whatever its axes, takes in all the others.
std::optional<Terms> Draft::track_reduction(const Node& node) {
  std::string_view type = node.op.type;
  if (node.op.is("IntegerReduceMin") || node.op.is("IntegerReduceMax"))
    type.remove_prefix(type.find("Reduce"));
  const bool known =
      type == "ReduceProd" || type == "ReduceSum" || type == "ReduceMin" || type == "ReduceMax";
  if (!known || !node.op.domain.empty() || node.inputs.empty()) return std::nullopt;
  const TensorType& result = graph[node.outputs[0]].type;
  const auto all = elements(node.inputs[0]);
  if (!all || all->empty() || static_count(result) != 1) return std::nullopt;
  if (result.element != ElementType::int64 && result.element != ElementType::int32) {
    return std::nullopt;
  }
  if (type == "ReduceProd") return Terms{product(*all)};
  if (type == "ReduceSum") return Terms{add(*all)};
  Term extreme = all->front();
  for (const Term element : *all) {
    extreme = type == "ReduceMin" ? min(extreme, element) : max(extreme, element);
  }
  return Terms{extreme};
}

void Draft::replace_by_sizes(Node& node) {
  const ValueId result = node.outputs[0];
  Terms values = about(result).elements.value();
  const auto is_cheap = [](Term term) { return term.size() <= kCheapTermSize; };
  if (!shared.options.exact_empty && !std::ranges::all_of(values, is_cheap)) return;
  for (Term& value : values) {
    if (value.sort() == Sort::boolean) value = ite(value, 1, 0);
  }
  const TensorType& type = graph[result].type;
  tensor::Op sizes = tensor::make_op("Sizes",
                                     {{"type", Term(static_cast<int>(type.element))},
                                      {"shape", type.shape.value()},
                                      {"values", values}},
                                     0);
  if (!can_express(sizes, {}, readable_, {shared.opset, false, shared.options.missing_kernels}))
    return;
  node.spelling = node.op.type;
  node.op = std::move(sizes);
  node.inputs.clear();
}

tensor::Graph Draft::finish() && {
  std::vector<bool> needed(graph.values.size());
  for (const tensor::Output& output : graph.outputs) needed[index_of(output.value)] = true;
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_needed = [&](ValueId id) {
      return id != kAbsent && needed[index_of(id)] && !graph[id].data;
    };
    const ValueId first = node->outputs.empty() ? kAbsent : node->outputs[0];
    const bool tracked = first != kAbsent && (about(first).elements || graph[first].data);
    // For a proof, a node that nothing reads still has to be valid. What a sequence needs stands in
    // the nodes that its readers became.
    const bool is_sequence = first != kAbsent && !graph[first].type.other.empty();
    const bool checks =
        shared.options.exact_empty && !tracked && !is_sequence && !node->op.is_opaque("Shape");
    if (!checks && std::ranges::none_of(node->outputs, is_needed)) {
      if (tracked && about(first).from_sizes) ++graph.absorbed_nodes;
      continue;
    }
    if (tracked && node->outputs.size() == 1) replace_by_sizes(*node);
    for (const ValueId input : node->inputs) {
      if (input != kAbsent) needed[index_of(input)] = true;
    }
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  for (std::uint32_t i = 0; i < needed.size(); ++i) {
    if (!needed[i] && !about(ValueId{i}).is_input) graph.values[i].data.reset();
  }
  return std::move(graph);
}

}  // namespace onnxsat::frontend
