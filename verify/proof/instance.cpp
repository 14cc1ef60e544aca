#include "verify/proof/instance.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "io/wording.h"
#include "tensor/tabulate.h"
#include "verify/proof/steering.h"

namespace onnxsat::verify {
namespace {

using tensor::ElementType;
using tensor::Graph;
using tensor::Scalar;
using tensor::Tensor;
using tensor::to_double;

constexpr int kRepairs = 300;
constexpr int kDrawsPerElement = 60;
constexpr double kLargestInput = 2e7;
constexpr double kLargestComputed = 20'000;
// Rounding in double precision stays below this share of the largest value on the way.
constexpr double kRoundingShare = 1e-9;

// The standard distributions differ between libraries, and runs must repeat.
template <typename List>
auto pick(const List& list, Random& random) {
  return list[random() % list.size()];
}

double draw_unit(Random& random) { return std::ldexp(static_cast<double>(random() >> 40), -24); }

Scalar draw_symbol(Term symbol, Random& random) {
  if (symbol.sort() == Sort::boolean) return random() % 2 == 0;
  if (symbol.sort() == Sort::real)
    return pick(std::array{0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 0.0, -0.5, -1.0}, random);
  const std::int64_t least = symbol.bounds().least;
  if (least < 0) return pick(std::array<std::int64_t, 10>{-2, -1, 0, 0, 1, 1, 1, 2, 2, 3}, random);
  return std::max(least,
                  pick(std::array<std::int64_t, 12>{0, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5}, random));
}

bool is_broken(Term fact, const tensor::Valuation& valuation) {
  return evaluate(fact, valuation) == Scalar(false);
}

double element_count(const Tensor::Sizes& sizes) {
  double count = 1;
  for (const std::int64_t size : sizes) count *= static_cast<double>(size);
  return count;
}

// The numbers that a claim names, near which its sides may part.
std::vector<double> landmarks_of(const tensor::Claim& claim) {
  std::vector<double> found = {0, 0, 0, 1, -1, 2, -2};
  const auto note = [&](double value) {
    if (!std::isfinite(value)) return;
    found.insert(found.end(), {value, -value, value + 0.5, value - 0.5, 2 * value});
  };
  const auto note_literals = [&](Term term) {
    visit(term, [&](Term part) {
      if (part.kind() == TermKind::literal) note(to_double(evaluate(part).value_or(0.0)));
      return true;
    });
  };
  for (const tensor::ElementFact& fact : claim.facts) note_literals(fact.holds);
  for (const Graph* graph : {&claim.before, &claim.after}) {
    for (const tensor::Value& value : graph->values) {
      if (value.data && value.data->count() == 1 && is_plain(value.data->element()))
        note(to_double(value.data->at(0)));
    }
    for (const tensor::Node& node : graph->nodes) {
      for (const tensor::Attribute& attribute : node.op.attributes) {
        const auto* term = std::get_if<Term>(&attribute.value);
        if (term != nullptr && term->sort() == Sort::real) note_literals(*term);
      }
    }
  }
  return found;
}

double draw_element(ElementType element, DataStyle style, const std::vector<double>& landmarks,
                    Random& random) {
  if (element == ElementType::boolean) return static_cast<double>(random() % 2);
  const double unit = draw_unit(random);
  const bool whole = is_integer(element);
  switch (style) {
    case DataStyle::ordinary:
      return whole ? std::floor(4 * unit - 2) : 4 * unit - 2;
    case DataStyle::positive:
      return whole ? std::floor(3 * unit) : 0.25 + 2 * unit;
    case DataStyle::small:
      return whole ? std::floor(2 * unit - 1) : unit / 64;
    case DataStyle::large:
      return 24 * unit - 12;
    case DataStyle::negative:
      return whole ? -1 : -0.25 - 2 * unit;
    case DataStyle::wrapping:
      // Never the least integer, whose quotient by -1 ends the process.
      if (whole && random() % 3 != 0) {
        const bool is_signed = convert(std::int64_t{-1}, element) == Scalar(std::int64_t{-1});
        if (bits_of(element) <= 32 && random() % 3 == 0)
          return std::ldexp(is_signed ? 0.5 : 1, bits_of(element)) - 1;
        return std::ldexp(is_signed ? 0.98 * (unit - 0.5) : 0.49 * (1 + unit), bits_of(element));
      }
      return static_cast<double>(random() % 3) - (whole ? 0 : 1);
    case DataStyle::landmarks:
      break;
  }
  return pick(landmarks, random);
}

// Unlike tensor::compute(), this does not round to the element type.
std::optional<std::vector<Scalar>> tabulate_if_small(const tensor::SymbolicTensor::Formula& formula,
                                                     const Terms& shape,
                                                     const std::vector<Tensor>& operands) {
  const auto sizes = tensor::to_integers(shape);
  if (!sizes || element_count(*sizes) > kLargestComputed) return std::nullopt;
  return tensor::tabulate(formula, shape, operands);
}

bool has_finite_attributes(const tensor::Op& op) {
  return std::ranges::none_of(op.attributes, [](const tensor::Attribute& attribute) {
    const auto* term = std::get_if<Term>(&attribute.value);
    return term != nullptr && attribute.name == "value" && traits(*term).has_non_finite;
  });
}

class Interpreter {
 public:
  Interpreter(const Graph& graph, const std::vector<Tensor>& inputs)
      : graph_(graph), values_(graph.values.size()), types_(graph.values.size()) {
    for (std::size_t id = 0; id < graph.values.size(); ++id) {
      if (const auto& data = graph.values[id].data) set(id, *data);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) set(index_of(graph.inputs[i]), inputs[i]);
  }

  Run run() {
    for (const tensor::Node& node : graph_.nodes) {
      if (node.op.definition == nullptr || Deadline::has_passed()) return {Run::Status::unable};
      step(node);
      if (run_.status == Run::Status::invalid) return run_;
    }
    for (const tensor::Output& output : graph_.outputs) {
      run_.outputs.push_back(values_[index_of(output.value)]);
      run_.types.push_back(types_[index_of(output.value)].element);
    }
    return run_;
  }

 private:
  void set(std::size_t id, const Tensor& data) {
    values_[id] = data;
    types_[id] = data.type();
    if (static_cast<double>(data.count()) > kLargestComputed) run_.status = Run::Status::unable;
  }

  void reject(const tensor::Node& node, const std::string& complaint) {
    run_.status = Run::Status::invalid;
    run_.complaint = fmt::format("{} is invalid: {}", name_of(graph_, node), complaint);
  }

  // Once it is unable to compute, it goes on judging shapes.
  void step(const tensor::Node& node) {
    std::vector<tensor::TensorType> types;
    std::vector<Tensor> operands;
    for (const tensor::ValueId id : node.inputs) {
      types.push_back(types_[index_of(id)]);
      operands.push_back(values_[index_of(id)]);
    }
    const tensor::Meaning meaning = tensor::meaning(node.op, types);
    for (const tensor::Condition& condition : meaning.conditions) {
      if (is_broken(condition.holds, {})) return reject(node, describe(condition));
    }
    const std::size_t id = index_of(node.outputs[0]);
    types_[id] = {meaning.result.element, meaning.result.shape};
    if (run_.status == Run::Status::unable) return;
    for (const tensor::ElementCondition& condition : meaning.element_conditions) {
      const auto holds = tabulate_if_small(condition.holds, condition.extents, operands);
      if (holds && std::ranges::contains(*holds, Scalar(false)))
        return reject(node, condition.complaint);
    }
    const auto elements = tabulate_if_small(*meaning.result.at, meaning.result.shape, operands);
    const auto sizes = tensor::to_integers(meaning.result.shape);
    if (!elements || !sizes) {
      run_.status = Run::Status::unable;
      return;
    }
    const ElementType element = meaning.result.element;
    values_[id] =
        Tensor::from_scalars(is_float(element) ? ElementType::float64 : element, *sizes, *elements);
    for (const Scalar value : *elements) {
      if (is_float(element) && std::isfinite(to_double(value)))
        run_.largest = std::max(run_.largest, std::abs(to_double(value)));
    }
    // The largest of nothing is minus infinity by definition, not by accident.
    const bool is_maximum = meaning.result(Terms(sizes->size())).kind() == TermKind::maximum;
    run_.undefined |= !values_[id].is_finite() && !is_maximum && has_finite_attributes(node.op) &&
                      std::ranges::all_of(operands, &Tensor::is_finite);
  }

  const Graph& graph_;
  std::vector<Tensor> values_;
  std::vector<tensor::TensorType> types_;
  Run run_;
};

std::string number_text(Scalar number) {
  const auto* whole = std::get_if<std::int64_t>(&number);
  return whole != nullptr ? fmt::to_string(*whole) : fmt::format("{:.6g}", to_double(number));
}

std::optional<Disagreement> compare_values(const std::string& name, const Tensor& a,
                                           const Tensor& b, double tolerance, double floor,
                                           bool undefined) {
  if (!is_plain(a.element())) {
    return a == b ? std::nullopt
                  : std::optional(Disagreement{Obligation::value, name + " differs"});
  }
  double scale = 0;
  for (std::int64_t i = 0; i < a.count(); ++i) {
    if (std::isfinite(to_double(a.at(i)))) scale = std::max(scale, std::abs(to_double(a.at(i))));
  }
  for (std::int64_t i = 0; i < a.count(); ++i) {
    const double x = to_double(a.at(i));
    const double y = to_double(b.at(i));
    const bool near = is_float(a.element()) && (std::isnan(x) || (undefined && std::isinf(x)) ||
                                                std::abs(x - y) <= tolerance * scale + floor);
    if (near || a.at(i) == b.at(i)) continue;
    return Disagreement{
        std::isfinite(y) || !std::isfinite(x) ? Obligation::value : Obligation::definedness,
        fmt::format("{}{} is {} before and {} after", name, tensor::index_text(i, a.sizes()),
                    number_text(a.at(i)), number_text(b.at(i)))};
  }
  return std::nullopt;
}

}  // namespace

bool meets_facts(const Setting& setting, const Assignment& sizes) {
  const tensor::Valuation valuation = valuation_of(sizes);
  return std::ranges::none_of(setting.facts, [&](Term fact) { return is_broken(fact, valuation); });
}

std::optional<Assignment> draw_sizes(const Setting& setting, Random& random) {
  Assignment sizes;
  const Terms symbols = setting.free_symbols();
  for (const Term symbol : symbols) sizes[symbol] = draw_symbol(symbol, random);
  const tensor::Valuation valuation = valuation_of(sizes);
  for (int repair = 0; repair < kRepairs; ++repair) {
    const auto broken =
        std::ranges::find_if(setting.facts, [&](Term fact) { return is_broken(fact, valuation); });
    if (broken == setting.facts.end()) return sizes;
    if (traits(*broken).symbols.empty()) return std::nullopt;
    const Term symbol = pick(traits(*broken).symbols, random);
    sizes[symbol] = draw_symbol(symbol, random);
  }
  Terms wishes;
  for (const Term symbol : symbols) wishes.push_back(equal(symbol, tensor::to_term(sizes[symbol])));
  return find_values(tensor::all_of(setting.facts), wishes);
}

Assignment all_values(const Setting& setting, const Assignment& sizes) {
  Assignment values;
  for (const Term symbol : setting.symbols()) {
    if (const auto value = evaluate(setting.substitution(symbol), valuation_of(sizes)))
      values[symbol] = *value;
  }
  return values;
}

tensor::Claim instantiate(const tensor::Claim& claim, const Assignment& values) {
  Substitution numbers;
  for (const auto& [symbol, value] : values) numbers.add(symbol, tensor::to_term(value));
  tensor::Claim result = claim;
  for (Graph* graph : {&result.before, &result.after}) {
    for (tensor::Node& node : graph->nodes) node.op = numbers(std::move(node.op));
    for (tensor::Output& output : graph->outputs) output.declared.shape.reset();
    for (tensor::Value& value : graph->values) {
      if (value.type.shape) value.type.shape = numbers(*value.type.shape);
    }
  }
  result.assumptions = numbers(result.assumptions);
  for (tensor::ElementFact& fact : result.facts) fact.holds = numbers(fact.holds);
  return result;
}

std::optional<std::vector<Tensor>> draw_inputs(const tensor::Claim& claim, DataStyle style,
                                               Random& random) {
  const std::vector<double> landmarks = landmarks_of(claim);
  std::vector<Tensor> inputs;
  for (const tensor::ValueId id : claim.before.inputs) {
    if (auto tied = tied_value(claim.before, id)) {
      inputs.push_back(std::move(*tied));
      continue;
    }
    const tensor::TensorType& type = claim.before[id].type;
    const auto sizes = type.shape ? tensor::to_integers(*type.shape) : std::nullopt;
    if (!sizes || !is_plain(type.element) || element_count(*sizes) > kLargestInput)
      return std::nullopt;
    Term holds = tensor::truth(true);
    for (const tensor::ElementFact& fact : claim.facts)
      holds = fact.input == inputs.size() ? holds && fact.holds : holds;
    std::vector<Scalar> values(static_cast<std::size_t>(element_count(*sizes)));
    for (Scalar& value : values) {
      const tensor::Valuation valuation{.symbol = [&](Term) { return value; }};
      for (int draws = 0; draws == 0 || is_broken(holds, valuation); ++draws) {
        if (draws == kDrawsPerElement * kDataStyles) return std::nullopt;
        const DataStyle now =
            draws < kDataStyles ? style : static_cast<DataStyle>(random() % kDataStyles);
        value = convert(draw_element(type.element, now, landmarks, random), type.element);
      }
    }
    inputs.push_back(Tensor::from_scalars(type.element, *sizes, values));
  }
  return inputs;
}

bool allows(const tensor::Claim& claim, std::size_t input, double value) {
  const tensor::Valuation valuation{.symbol = [&](Term) { return value; }};
  return std::ranges::all_of(claim.facts, [&](const tensor::ElementFact& fact) {
    return fact.input != input || evaluate(fact.holds, valuation) == Scalar(true);
  });
}

Run run_reference(const Graph& graph, const std::vector<Tensor>& inputs) {
  return Interpreter(graph, inputs).run();
}

Run run_of(std::vector<Tensor> outputs) {
  Run run{.outputs = std::move(outputs)};
  for (const Tensor& output : run.outputs) run.types.push_back(output.element());
  return run;
}

std::optional<Disagreement> compare_runs(const Graph& graph, const Run& before, const Run& after,
                                         double tolerance) {
  if (after.status == Run::Status::invalid)
    return Disagreement{Obligation::validity, after.complaint};
  if (before.outputs.size() != after.outputs.size()) {
    return Disagreement{Obligation::shape,
                        fmt::format("there are {} outputs before and {} after",
                                    before.outputs.size(), after.outputs.size())};
  }
  for (std::size_t i = 0; i < before.outputs.size(); ++i) {
    const std::string name = io::printable(graph.outputs[i].name);
    const tensor::TensorType a{before.types[i], before.outputs[i].type().shape};
    const tensor::TensorType b{after.types[i], after.outputs[i].type().shape};
    if (a != b)
      return Disagreement{Obligation::shape, fmt::format("{} is {} before and {} after", name,
                                                         to_string(a), to_string(b))};
    const double floor = kRoundingShare * std::max(before.largest, after.largest);
    if (auto difference = compare_values(name, before.outputs[i], after.outputs[i], tolerance,
                                         floor, before.undefined))
      return difference;
  }
  return std::nullopt;
}

}  // namespace onnxsat::verify
