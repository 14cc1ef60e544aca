#include "verify/proof/setting.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/wording.h"
#include "verify/algebra/extended.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;
using tensor::Index;
using tensor::Node;
using tensor::SymbolicTensor;

constexpr int kSubstitutionRounds = 4;
// Formulas are built by recursion through the graph.
constexpr std::size_t kMostNodes = 600;

// Remembers each element, as a value that is read twice would otherwise cost twice, at every level.
SymbolicTensor remembering(SymbolicTensor tensor) {
  auto known = std::make_shared<std::vector<std::pair<Index, Term>>>();
  tensor.at =
      std::make_shared<const SymbolicTensor::Formula>([known, at = tensor.at](const Index& index) {
        const auto found = std::ranges::find(*known, index, &std::pair<Index, Term>::first);
        if (found != known->end()) return found->second;
        constexpr std::size_t kMostElements = 2000;
        if (known->size() == kMostElements) throw TooHard("its formulas grow too large");
        const Term element = (*at)(index);
        known->emplace_back(index, element);
        return element;
      });
  return tensor;
}

Term element_of(const tensor::Tensor& data, const Index& index, std::size_t axis,
                std::int64_t offset) {
  if (axis == index.size()) return tensor::to_term(data.at(offset));
  const std::int64_t size = data.sizes()[axis];
  Term result = element_of(data, index, axis + 1, offset * size + size - 1);
  for (std::int64_t i = size - 1; i-- > 0;) {
    result =
        ite(at_most(index[axis], i), element_of(data, index, axis + 1, offset * size + i), result);
  }
  return result;
}

void add_symbols(Terms& symbols, const Terms& terms) {
  for (const Term term : terms) {
    for (const Term symbol : symbols_of(term)) add_once(symbols, symbol);
  }
}

}  // namespace

void Substitution::add(Term symbol, Term value) {
  for (Term& earlier : values_) earlier = replace(earlier, {symbol}, {value});
  symbols_.push_back(symbol);
  values_.push_back(value);
}

void Substitution::add_all(const Substitution& other) {
  for (std::size_t i = 0; i < other.symbols_.size(); ++i) add(other.symbols_[i], other.values_[i]);
}

Terms Substitution::operator()(Terms terms) const {
  for (Term& term : terms) term = (*this)(term);
  return terms;
}

tensor::Op Substitution::operator()(tensor::Op op) const {
  for (tensor::Attribute& attribute : op.attributes) {
    if (auto* term = std::get_if<Term>(&attribute.value)) *term = (*this)(*term);
    if (auto* terms = std::get_if<Terms>(&attribute.value)) *terms = (*this)(*terms);
  }
  return op;
}

Setting::Setting(const tensor::Claim& given, std::int64_t spelled_out, bool layered)
    : claim(given), spelled_out_(spelled_out), layered_(layered) {
  for (const Graph* graph : {&claim.before, &claim.after}) {
    for (const Node& node : graph->nodes) {
      if (node.op.definition == nullptr) continue;
      tests_ |= !claim.fast_math && !node.inputs.empty() &&
                traits_of(node.op).effect == tensor::Effect::tests &&
                is_float((*graph)[node.inputs[0]].type.element);
      counts_ |= node.op.is("Cast") || may_wrap(node.op, (*graph)[node.outputs[0]].type.element);
    }
  }
  const auto unknown = [this](const Graph& graph, const Node& node, const auto&) {
    return unknown_results(graph, node);
  };
  for (const Term assumption : claim.assumptions) {
    for (const Term part : conjuncts(assumption)) solve_equation(substitution(part));
  }
  for (int round = 0; round < kSubstitutionRounds; ++round) {
    before = interpret(claim.before, unknown);
    Terms all = substitution(claim.assumptions);
    std::ranges::copy(substitution(lower_bounds_), std::back_inserter(all));
    for (const auto& requirement : before.requirements) all.push_back(requirement.condition.holds);
    facts = conjuncts(tensor::all_of(all));
    bool solved_any = false;
    for (std::size_t i = 0; i < facts.size() && round + 1 < kSubstitutionRounds; ++i) {
      solved_any |= solve_equation(substitution(facts[i]));
    }
    if (!solved_any) break;
  }
}

bool Setting::solve_equation(Term fact) {
  // A bound that the symbol itself carries lets (n * m) / n simplify.
  if (layered_ && fact.kind() == TermKind::at_most && fact.args()[0] == 1 &&
      fact.args()[1].kind() == TermKind::symbol && fact.args()[1].bounds().least == 0) {
    substitution.add(fact.args()[1], tensor::dimension(fact.args()[1].name() + "%", 1));
    return true;
  }
  if (fact.kind() != TermKind::equal) return false;
  const auto solve = [this](Term symbol, Term value) {
    if (symbol.bounds().least != INT64_MIN)
      lower_bounds_.push_back(at_most(symbol.bounds().least, value));
    substitution.add(symbol, value);
    return true;
  };
  const Term a = fact.args()[0];
  const Term b = fact.args()[1];
  if (a.sort() == Sort::real) {
    for (const auto& [symbol, value] : {std::pair(a, b), std::pair(b, a)}) {
      if (symbol.kind() == TermKind::symbol && !mentions(value, symbol))
        return solve(symbol, value);
    }
    return false;
  }
  if (a.kind() == TermKind::modulo && b == 0 && a.args()[0].kind() == TermKind::symbol) {
    const Term multiple = a.args()[0];
    const Term divisor = a.args()[1];
    if (multiple.bounds().least < 0 || divisor.bounds().least < 0 || mentions(divisor, multiple))
      return false;
    const std::int64_t least = std::min<std::int64_t>(multiple.bounds().least, 1);
    return solve(multiple, divisor * tensor::dimension("%" + multiple.name() + ".share", least));
  }
  // Of the symbols whose value is plainly a size, the one that is known least well goes.
  std::optional<std::pair<Term, Term>> best;
  for (const Term symbol : traits(fact).symbols) {
    const auto value = solve_for(symbol, a - b, 0);
    if (!value ||
        (value->bounds().least < 0 && symbol.bounds().least >= 0 && !traits(*value).has_choice))
      continue;
    if (!best || symbol.bounds().least <= best->first.bounds().least) best = {symbol, *value};
  }
  return best && solve(best->first, best->second);
}

SymbolicTensor Setting::input(std::size_t position) const {
  const tensor::Value& value = claim.before[claim.before.inputs[position]];
  const std::string name = fmt::format("{}.{}", value.name, position);
  const tensor::Shape shape =
      substitution(value.type.shape.value_or(Terms{tensor::dimension("%" + name)}));
  for (const auto& [input, holds] : claim.facts) {
    const Term element = tensor::any_element(tensor::sort_of(value.type.element));
    if (input != position || holds.kind() != TermKind::equal) continue;
    const Term other = holds.args()[holds.args()[0] == element ? 1 : 0];
    if (!std::ranges::contains(holds.args(), element) || mentions(other, element)) continue;
    return {value.type.element, shape,
            [known = substitution(other)](const Index&) { return known; }};
  }
  return SymbolicTensor::named(name, value.type.element, shape);
}

std::vector<Universal> Setting::element_facts() const {
  std::vector<Universal> universals;
  for (const auto& [position, holds] : claim.facts) {
    const SymbolicTensor tensor = input(position);
    // Terms hold the upper half of uint64 as negative numbers, so an order would mean another one.
    if (tensor.element == tensor::ElementType::uint64) continue;
    Terms index;
    for (int axis = 0; axis < tensor.rank(); ++axis)
      index.push_back(tensor::dimension(fmt::format("%any{}", axis)));
    const Term element = tensor::any_element(tensor::sort_of(tensor.element));
    const Term fact = replace(substitution(holds), {element}, {tensor(index)});
    if (!fact.is_true()) universals.emplace_back(index, implies(within(index, tensor.shape), fact));
  }
  for (std::size_t position = 0; position < claim.before.inputs.size(); ++position) {
    const SymbolicTensor tensor = input(position);
    if (!is_integer(tensor.element) || (tensor.element == tensor::ElementType::int64 && !counts_))
      continue;
    Terms index;
    for (int axis = 0; axis < tensor.rank(); ++axis)
      index.push_back(tensor::dimension(fmt::format("%any{}", axis)));
    universals.emplace_back(index, fits(tensor(index), tensor.element));
  }
  return universals;
}

SymbolicTensor Setting::as_on_machine(const Node& node, const std::vector<SymbolicTensor>& operands,
                                      SymbolicTensor result) const {
  const auto with_formula = [&](SymbolicTensor::Formula formula) {
    result = {result.element, result.shape, std::move(formula)};
  };
  if (may_wrap(node.op, result.element)) {
    with_formula([result, types = element_types_](const Index& index) {
      return wrapped(result(index), result.element, *types);
    });
  }
  if (tests_ && node.op.is("Softmax")) {
    with_formula([x = operands[0], axis = node.op.integer("axis")](const Index& index) {
      return softmax_in_row(x(index), x.shape[axis], [&](Term k) {
        Index other = index;
        other[axis] = k;
        return x(other);
      });
    });
  }
  if (tests_ && is_float(result.element) && std::ranges::contains(claim.finite, node.outputs[0]))
    with_formula([result](const Index& index) { return known_finite(result(index)); });
  return result;
}

SymbolicTensor Setting::as_layer(const SymbolicTensor& result) {
  const std::string name = fmt::format("%layer{}", layers.definitions.size());
  layers.definitions.emplace(name, result);
  SymbolicTensor layer = result;
  layer.at = SymbolicTensor::named(name, result.element, result.shape).at;
  return layer;
}

SymbolicTensor Setting::constant(const tensor::Tensor& data) {
  const tensor::Shape shape = tensor::to_shape(data.sizes());
  if (tensor::is_plain(data.element()) && data.count() > 0) {
    if (const auto value = data.uniform_value()) {
      return {data.element(), shape,
              [known = tensor::to_term(*value)](const Index&) { return known; }};
    }
    if (data.count() <= spelled_out_ || (!tensor::is_float(data.element()) && data.count() <= 64)) {
      return {data.element(), shape,
              [data](const Index& index) { return element_of(data, index, 0, 0); }};
    }
    if (!data.is_finite()) throw TooHard("a large constant holds a NaN or an infinity");
  }
  const auto position = std::ranges::find(constants_, data) - constants_.begin();
  if (position == std::ssize(constants_)) constants_.push_back(data);
  return SymbolicTensor::named(fmt::format("constant#{}", position), data.element(), shape);
}

std::vector<SymbolicTensor> Setting::unknown_results(const Graph& graph, const Node& node) const {
  std::vector<SymbolicTensor> results;
  for (const tensor::ValueId id : node.outputs) {
    SymbolicTensor& result = results.emplace_back();
    if (id == tensor::kAbsent) continue;
    const std::string name = fmt::format("{}#{}", node.op.type, index_of(id));
    const tensor::Shape shape = graph[id].type.shape.value_or(Terms{tensor::dimension("%" + name)});
    result = SymbolicTensor::named(name, graph[id].type.element, substitution(shape));
  }
  return results;
}

Interpretation Setting::interpret(const Graph& graph, const OpaqueMeaning& opaque) {
  if (graph.nodes.size() > kMostNodes)
    throw TooHard(fmt::format("it has more than {} nodes", kMostNodes));
  std::vector<SymbolicTensor> values(graph.values.size());
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const SymbolicTensor& value = values[index_of(graph.inputs[i])] = input(i);
    const Term element = value(Terms(value.shape.size()));
    if (element.kind() != TermKind::read) continue;
    (*element_types_)[element.name()] = value.element;
    layers.input_shapes[element.name()] = value.shape;
  }
  const auto value_of = [&](tensor::ValueId id) {
    if (id == tensor::kAbsent) return SymbolicTensor();
    SymbolicTensor& value = values[index_of(id)];
    if (const auto& data = graph[id].data; !value.at && data) value = constant(*data);
    return value;
  };
  Interpretation result;
  for (const Node& node : graph.nodes) {
    std::vector<SymbolicTensor> operands;
    std::ranges::transform(node.inputs, std::back_inserter(operands), value_of);
    if (node.op.definition == nullptr) {
      const auto results = opaque(graph, node, operands);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (node.outputs[i] != tensor::kAbsent) values[index_of(node.outputs[i])] = results[i];
      }
      continue;
    }
    tensor::Meaning meaning = tensor::meaning(substitution(node.op), operands);
    for (const auto& condition : meaning.conditions)
      result.requirements.emplace_back(&node, condition);
    if (meaning.never_valid()) return result;
    for (auto& condition : meaning.element_conditions)
      result.data_requirements.emplace_back(&node, std::move(condition));
    SymbolicTensor value = as_on_machine(node, operands, std::move(meaning.result));
    values[index_of(node.outputs[0])] =
        layered_ && is_float(value.element) ? as_layer(value) : remembering(std::move(value));
  }
  for (const tensor::Output& output : graph.outputs)
    result.outputs.push_back(value_of(output.value));
  return result;
}

Terms Setting::wild_tensors() const {
  Terms tensors;
  for (const std::size_t position :
       claim.fast_math ? std::vector<std::size_t>() : claim.wild_inputs) {
    const SymbolicTensor tensor = input(position);
    tensors.append_range(traits(tensor(Terms(tensor.shape.size()))).tensors);
  }
  return tensors;
}

Terms Setting::symbols() const {
  Terms all;
  for (const tensor::ValueId id : claim.before.inputs)
    add_symbols(all, claim.before[id].type.shape.value_or(Terms{}));
  for (const Graph* graph : {&claim.before, &claim.after}) {
    for (const Node& node : graph->nodes) add_symbols(all, tensor::sizes_needed(node.op));
  }
  add_symbols(all, claim.assumptions);
  for (const tensor::ElementFact& fact : claim.facts) add_symbols(all, {fact.holds});
  std::erase_if(all, [](Term symbol) { return symbol == tensor::any_element(symbol.sort()); });
  return all;
}

Terms Setting::free_symbols() const {
  Terms left;
  add_symbols(left, substitution(symbols()));
  return left;
}

std::string name_of(const Graph& graph, const Node& node) {
  const std::string& type = node.spelling.empty() ? node.op.type : node.spelling;
  const bool named = !node.outputs.empty() && node.outputs[0] != tensor::kAbsent &&
                     !graph[node.outputs[0]].name.empty();
  return io::printable(named ? fmt::format("{} '{}'", type, graph[node.outputs[0]].name) : type);
}

}  // namespace onnxsat::verify
