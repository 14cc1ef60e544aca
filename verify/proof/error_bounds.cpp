// A node's formula is unrolled once into a list of scalar steps, with all indices resolved, and
// that list is then run on each set of data.
//
// A sum of three or more terms may be taken in any order, so it may err by a rounding of all its
// terms. A sum of two is rounded once, however much they cancel. So is a sum with a constant: a
// model's constants cancel its data on purpose, so their order counts.

#include "verify/proof/error_bounds.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "tensor/tabulate.h"

namespace onnxsat::verify {
namespace {

using tensor::Tensor;
using tensor::Term;
using tensor::TermKind;

constexpr std::size_t kMostScalarSteps = 400'000;

struct CannotUnroll {};

using ScalarFunction = double (*)(double, double);

struct ScalarStep {
  TermKind kind;
  // Earlier steps; for a read, the operand and the position in it.
  std::size_t a = 0, b = 0, c = 0;
  double number = 0;
  ScalarFunction function = nullptr;
};

ScalarFunction scalar_function(Term term) {
  static const std::map<std::string_view, ScalarFunction> by_name = {
      {"exp", [](double x, double) { return std::exp(x); }},
      {"log", [](double x, double) { return std::log(x); }},
      {"sqrt", [](double x, double) { return std::sqrt(x); }},
      {"erf", [](double x, double) { return std::erf(x); }},
      {"tanh", [](double x, double) { return std::tanh(x); }},
      {"sin", [](double x, double) { return std::sin(x); }},
      {"cos", [](double x, double) { return std::cos(x); }},
      {"floor", [](double x, double) { return std::floor(x); }},
      {"ceil", [](double x, double) { return std::ceil(x); }},
      {"pow", [](double x, double y) { return std::pow(x, y); }},
      {"is_nan", [](double x, double) -> double { return std::isnan(x); }}};
  static const std::map<TermKind, ScalarFunction> by_kind = {
      {TermKind::add, [](double x, double y) { return x + y; }},
      {TermKind::multiply, [](double x, double y) { return x * y; }},
      {TermKind::inverse, [](double x, double) { return 1 / x; }},
      {TermKind::min, [](double x, double y) { return std::isnan(x) || x < y ? x : y; }},
      {TermKind::max, [](double x, double y) { return std::isnan(x) || x > y ? x : y; }},
      {TermKind::maximum, [](double x, double y) { return std::isnan(x) || x > y ? x : y; }},
      {TermKind::equal, [](double x, double y) -> double { return x == y; }},
      {TermKind::at_most, [](double x, double y) -> double { return x <= y; }},
      {TermKind::negation, [](double x, double) { return 1 - x; }},
      {TermKind::conjunction, [](double x, double y) { return x * y; }},
      {TermKind::disjunction, [](double x, double y) { return std::max(x, y); }}};
  if (by_kind.contains(term.kind())) return by_kind.at(term.kind());
  if (term.kind() != TermKind::apply) throw CannotUnroll();
  if (by_name.contains(term.name())) return by_name.at(term.name());
  if (!term.name().starts_with("to_")) throw CannotUnroll();
  if (term.sort() == tensor::Sort::real) return [](double x, double) { return x; };
  return [](double x, double) { return std::trunc(x); };
}

class Unroller {
 public:
  Unroller(const std::vector<Tensor>& operands, std::vector<ScalarStep>& steps)
      : operands_(operands), steps_(steps) {}

  // The step that gives each element of the result.
  std::vector<std::size_t> elements(const tensor::SymbolicTensor& result) {
    const tensor::Index index = tensor::any_index(result.shape.size());
    tensor::Terms extents;
    for (std::size_t axis = 0; axis < index.size(); ++axis)
      extents.insert(extents.end(), {index[axis], result.shape[axis]});
    const Term element = result(index);
    std::vector<std::size_t> found;
    for_each_index(extents, [&] { found.push_back(unroll(element)); });
    return found;
  }

 private:
  std::size_t push(const ScalarStep& step) {
    if (steps_.size() == kMostScalarSteps) throw CannotUnroll();
    steps_.push_back(step);
    return steps_.size() - 1;
  }

  // Of what depends on indices alone.
  [[nodiscard]] std::optional<double> known(Term term) const {
    return evaluate(term, valuation_).transform(tensor::to_double);
  }
  [[nodiscard]] std::int64_t whole(Term term) const {
    const auto value = known(term);
    if (!value) throw CannotUnroll();
    return static_cast<std::int64_t>(*value);
  }

  static std::int64_t position_in(const Tensor& operand, std::span<const std::int64_t> index) {
    const auto position = tensor::position_of(index, operand.sizes());
    if (!position) throw CannotUnroll();
    return *position;
  }

  // `extents` holds a variable and its bound in turn.
  void for_each_index(std::span<const Term> extents, const std::function<void()>& visit) {
    if (extents.empty()) return visit();
    for (std::int64_t k = 0, end = whole(extents[1]); k < end; ++k) {
      bound_.emplace_back(extents[0], k);
      for_each_index(extents.subspan(2), visit);
      bound_.pop_back();
    }
  }

  // A normalization's mean is the same for a whole row, and is unrolled once for it.
  std::size_t reduction(Term term) {
    std::pair<const tensor::TermNode*, std::vector<std::int64_t>> key(term.node(), {});
    for (const Term symbol : symbols_of(term)) key.second.push_back(whole(symbol));
    if (const auto found = reductions_.find(key); found != reductions_.end()) return found->second;
    const bool is_sum = term.kind() == TermKind::sum;
    std::optional<std::size_t> total;
    for_each_index(term.args().subspan(is_sum ? 1 : 2), [&] {
      if (!is_sum && whole(term.args()[1]) == 0) return;
      const std::size_t next = unroll(term.args()[0]);
      total = !total ? next
                     : push({is_sum ? TermKind::add : TermKind::max, *total, next, 0, 0,
                             is_sum ? nullptr : scalar_function(term)});
    });
    if (!total) total = push({.kind = TermKind::literal, .number = is_sum ? 0 : -HUGE_VAL});
    return reductions_[key] = *total;
  }

  std::size_t unroll(Term term) {
    const auto args = term.args();
    const TermKind kind = term.kind();
    if (kind == TermKind::literal || term.sort() != tensor::Sort::real) {
      if (const auto value = known(term)) return push({TermKind::literal, 0, 0, 0, *value});
    }
    if (kind == TermKind::to_real) return unroll(args[0]);
    if (kind == TermKind::sum || kind == TermKind::maximum) return reduction(term);
    if (kind == TermKind::read) {
      std::vector<std::int64_t> index;
      for (const Term arg : args) index.push_back(whole(arg));
      const std::size_t operand = std::stoul(term.name());
      return push(
          {kind, operand, static_cast<std::size_t>(position_in(operands_[operand], index))});
    }
    if (kind == TermKind::ite) {
      if (const auto condition = known(args[0])) return unroll(args[*condition != 0 ? 1 : 2]);
      return push({kind, unroll(args[0]), unroll(args[1]), unroll(args[2])});
    }
    const ScalarFunction function = scalar_function(term);
    std::size_t result = unroll(args[0]);
    if (args.size() == 1) return push({kind, result, result, 0, 0, function});
    for (const Term arg : args.subspan(1))
      result = push({kind, result, unroll(arg), 0, 0, function});
    return result;
  }

  const std::vector<Tensor>& operands_;
  std::vector<ScalarStep>& steps_;
  std::vector<std::pair<Term, std::int64_t>> bound_;
  std::map<std::pair<const tensor::TermNode*, std::vector<std::int64_t>>, std::size_t> reductions_;
  const tensor::Valuation valuation_{
      [this](Term symbol) -> std::optional<tensor::Scalar> {
        for (std::size_t i = bound_.size(); i-- > 0;) {
          if (bound_[i].first == symbol) return bound_[i].second;
        }
        return std::nullopt;
      },
      [this](const std::string& name,
             std::span<const std::int64_t> index) -> std::optional<tensor::Scalar> {
        const Tensor& operand = operands_[std::stoul(name)];
        if (!is_integer(operand.element())) return std::nullopt;
        return operand.at(position_in(operand, index));
      }};
};

struct Tracked : BoundedNumber {
  // If it is a sum: how many terms it has, and their magnitudes added up.
  int term_count = 1;
  double terms = 0;
  bool constant = false;
};

class BoundedArithmetic {
 public:
  explicit BoundedArithmetic(RoundingUnit unit) : unit_(unit) {}

  [[nodiscard]] Tracked given(double value, bool constant) const {
    return {{value, 0, rounding(value)}, 1, std::abs(value), constant};
  }

  // With no more terms to come.
  [[nodiscard]] Tracked settled(Tracked x) const {
    if (x.term_count > 2) x.error += unit_.relative * x.terms;
    x.term_count = 1;
    x.terms = std::abs(x.value);
    return x;
  }

  [[nodiscard]] Tracked add(Tracked a, Tracked b) const {
    const bool is_ordered = a.constant || b.constant;
    if (is_ordered) a = settled(a), b = settled(b);
    const double value = a.value + b.value;
    const int count = a.term_count + b.term_count;
    const double own = count == 2 ? rounding(value) : 0;
    const Tracked sum{{value, a.error + b.error + own, a.loose_error + b.loose_error + own},
                      count,
                      a.terms + b.terms,
                      a.constant && b.constant};
    return is_ordered ? settled(sum) : sum;
  }

  [[nodiscard]] Tracked multiply(Tracked a, Tracked b) const {
    if (is_sign(b)) std::swap(a, b);
    if (is_sign(a)) {
      b.value *= a.value;
      return b;
    }
    a = settled(a), b = settled(b);
    const auto carried = [&](double of_a, double of_b) {
      return std::abs(b.value) * of_a + (std::abs(a.value) + of_a) * of_b;
    };
    return rounded(a.value * b.value, carried(a.error, b.error),
                   carried(a.loose_error, b.loose_error), a.constant && b.constant);
  }

  [[nodiscard]] Tracked apply(const ScalarStep& step, Tracked a, Tracked b) const {
    a = settled(a), b = settled(b);
    // A kernel may round the argument on its way, as Softmax does when it takes off the maximum.
    if (step.kind == TermKind::apply) a.error += rounding(a.value);
    const double value = step.function(a.value, b.value);
    const auto carried = [&](double of_a, double of_b) {
      if (step.kind == TermKind::inverse && of_a >= std::abs(a.value)) return HUGE_VAL;
      const auto moved = [&](double by_a, double by_b) {
        return std::fmax(std::abs(step.function(a.value + by_a, b.value + by_b) - value),
                         std::abs(step.function(a.value - by_a, b.value - by_b) - value));
      };
      return moved(of_a, 0) + (step.a == step.b ? 0 : moved(0, of_b));
    };
    return rounded(value, carried(a.error, b.error), carried(a.loose_error, b.loose_error),
                   a.constant && b.constant);
  }

 private:
  static bool is_sign(const Tracked& x) {
    return x.constant && x.error == 0 && std::abs(x.value) == 1;
  }
  [[nodiscard]] double rounding(double value) const {
    return unit_.relative * (std::abs(value) + unit_.least_normal);
  }
  [[nodiscard]] Tracked rounded(double value, double error, double loose, bool constant) const {
    return {
        {value, error + rounding(value), loose + rounding(value)}, 1, std::abs(value), constant};
  }

  RoundingUnit unit_;
};

std::vector<Tracked> run_steps(const std::vector<ScalarStep>& steps, const tensor::Node& node,
                               const std::vector<std::vector<Tracked>>& values,
                               const BoundedArithmetic& arithmetic) {
  std::vector<Tracked> done;
  done.reserve(steps.size());
  for (const ScalarStep& step : steps) {
    if (step.kind == TermKind::literal) {
      done.push_back(arithmetic.given(step.number, true));
    } else if (step.kind == TermKind::read) {
      done.push_back(values[index_of(node.inputs[step.a])][step.b]);
    } else if (step.kind == TermKind::ite) {
      done.push_back(done[done[step.a].value != 0 ? step.b : step.c]);
    } else if (step.kind == TermKind::add) {
      done.push_back(arithmetic.add(done[step.a], done[step.b]));
    } else if (step.kind == TermKind::multiply) {
      done.push_back(arithmetic.multiply(done[step.a], done[step.b]));
    } else {
      done.push_back(arithmetic.apply(step, done[step.a], done[step.b]));
    }
  }
  return done;
}

}  // namespace

struct ErrorBounds::Program {
  tensor::Op op;
  std::vector<Tensor> operands;
  std::vector<ScalarStep> steps;
  // Nothing if the node cannot be unrolled.
  std::optional<std::vector<std::size_t>> elements;
};

ErrorBounds::ErrorBounds() = default;
ErrorBounds::~ErrorBounds() = default;

const ErrorBounds::Program& ErrorBounds::program_for(const tensor::Op& op,
                                                     const std::vector<Tensor>& operands) {
  const auto unrolls_alike = [](const Tensor& a, const Tensor& b) {
    return is_integer(a.element()) || is_integer(b.element()) ? a == b : a.sizes() == b.sizes();
  };
  for (const auto& known : programs_) {
    if (known->op == op && std::ranges::equal(known->operands, operands, unrolls_alike))
      return *known;
  }
  Program& program = *programs_.emplace_back(std::make_unique<Program>(op, operands));
  std::vector<tensor::TensorType> types;
  for (const Tensor& operand : operands) types.push_back(operand.type());
  try {
    program.elements = Unroller(operands, program.steps).elements(meaning(op, types).result);
  } catch (const CannotUnroll&) {
    program.steps = {};
  }
  return program;
}

std::optional<std::vector<std::vector<BoundedNumber>>> ErrorBounds::run(
    const tensor::Graph& graph, const std::vector<Tensor>& computed,
    const std::vector<bool>& constant, RoundingUnit unit) {
  const BoundedArithmetic arithmetic(unit);
  std::vector<std::vector<Tracked>> values(graph.values.size());
  const auto take_as_given = [&](std::size_t id, bool is_constant) {
    for (std::int64_t i = 0; i < computed[id].count(); ++i)
      values[id].push_back(arithmetic.given(tensor::to_double(computed[id].at(i)), is_constant));
  };
  for (const tensor::ValueId id : graph.inputs) take_as_given(index_of(id), constant[index_of(id)]);
  for (const tensor::Node& node : graph.nodes) {
    const std::size_t result = index_of(node.outputs[0]);
    if (node.inputs.empty()) {
      take_as_given(result, true);
      continue;
    }
    std::vector<Tensor> operands;
    for (const tensor::ValueId id : node.inputs) operands.push_back(computed[index_of(id)]);
    const Program& program = program_for(node.op, operands);
    if (!program.elements) return std::nullopt;
    const std::vector<Tracked> done = run_steps(program.steps, node, values, arithmetic);
    for (const std::size_t step : *program.elements) values[result].push_back(done[step]);
  }
  std::vector<std::vector<BoundedNumber>> outputs;
  for (const tensor::Output& output : graph.outputs) {
    auto& numbers = outputs.emplace_back();
    for (const Tracked& x : values[index_of(output.value)])
      numbers.push_back(arithmetic.settled(x));
  }
  return outputs;
}

}  // namespace onnxsat::verify
