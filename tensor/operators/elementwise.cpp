// Operators whose element depends on one element of each operand.
// Classes: Unary (one float operand), Binary (two numbers), Comparison.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

Traits by_element(Traits traits) {
  traits.elementwise = true;
  return traits;
}

Operator unary(std::string name, Traits traits, const std::function<Term(const Op&, Term)>& formula,
               std::vector<AttributeSpec> attributes = {}) {
  const auto define = [=](Call& call) {
    call.require_floats();
    return pointwise(call, call[0].element,
                     [=](const Op& op, const Terms& x) { return formula(op, x[0]); });
  };
  return {std::move(name), {Role::data}, std::move(attributes),
          {"Unary"},       define,       by_element(traits)};
}

Operator named_function(std::string name, std::string_view function_name, Traits traits) {
  return unary(std::move(name), traits,
               [=](const Op&, Term x) { return function(function_name, x); });
}

// Defined on integers too.
Operator arithmetic(std::string name, int arity, Traits traits, Term (*formula)(const Terms&)) {
  const auto define = [=](Call& call) {
    call.require_numbers();
    return pointwise(call, call[0].element, [=](const Op&, const Terms& x) { return formula(x); });
  };
  return {std::move(name),
          std::vector(arity, Role::data),
          {},
          {arity == 1 ? "Unary" : "Binary"},
          define,
          by_element(traits)};
}

Operator commutative(Operator entry) {
  entry.commutative = true;
  return entry;
}

Operator variadic(std::string name, Traits traits, Term (*formula)(const Terms&),
                  std::vector<std::string> classes) {
  Operator entry = commutative(arithmetic(std::move(name), 1, traits, formula));
  entry.variadic = true;
  entry.classes = std::move(classes);
  return entry;
}

Operator predicate(std::string name, std::vector<Role> operands, Term (*formula)(const Terms&)) {
  const bool compares = operands == std::vector{Role::data, Role::data};
  const bool orders = compares && name != "Equal";
  return {std::move(name),
          std::move(operands),
          {},
          compares ? std::vector<std::string>{"Comparison"} : std::vector<std::string>{},
          [=](Call& call) {
            if (orders) call.require_numbers();
            return pointwise(call, ElementType::boolean,
                             [=](const Op&, const Terms& x) { return formula(x); });
          },
          by_element({compares ? Effect::compares : Effect::tests})};
}

Term clamp(Term x, Term least, Term greatest) { return min(max(x, least), greatest); }

Term gelu(const Op& op, Term x) {
  if (op.text("approximate") == "none") {
    return real(0.5) * x * (1 + function("erf", x / function("sqrt", real(2))));
  }
  const Term inner = real(std::sqrt(2 / std::numbers::pi)) * (x + real(0.044715) * x * x * x);
  return real(0.5) * x * (1 + function("tanh", inner));
}

// Small exponents are spelled out, so that proofs can relate Pow to Mul and Sqrt.
Term power(Term x, Term exponent) {
  const double known = exponent.as_real().value_or(NAN);
  if (known == 1 || known == 2 || known == 3 || known == 4)
    return product(Terms(static_cast<int>(known), x));
  if (known == 0.5) return function("sqrt", x);
  if (known == -0.5) return inverse(function("sqrt", x));
  if (known == -1) return inverse(x);
  return apply("pow", Sort::real, {x, exponent});
}

SymbolicTensor define_div(Call& call) {
  call.require_numbers();
  if (is_float(call[0].element)) {
    return pointwise(call, call[0].element, [](const Op&, const Terms& x) { return x[0] / x[1]; });
  }
  call.require_everywhere(
      call[1].shape, [divisor = call[1]](const Index& index) { return !equal(divisor(index), 0); },
      "an integer is divided by zero");
  return pointwise(call, call[0].element,
                   [](const Op&, const Terms& x) { return truncating_div(x[0], x[1]); });
}

SymbolicTensor define_cast(Call& call) {
  const SymbolicTensor& x = call[0];
  const auto to = static_cast<ElementType>(call.op.integer("to"));
  const ElementType held = x.held_in == ElementType::undefined ? x.element : x.held_in;
  call.require(x.element != ElementType::uint64 || is_integer(to),
               "it is not modelled from uint64");
  SymbolicTensor result(to, x.shape, [=](const Index& index) {
    Term value = x(index);
    if (to == x.element) return value;
    if (to == ElementType::boolean) return !equal(value, 0);
    if (value.sort() == Sort::boolean) value = ite(value, 1, 0);
    // A whole number that went through a float comes back as it was.
    if (value.sort() == Sort::real && is_integer(to) && fits_in(held, to)) {
      if (held == ElementType::boolean) return ite(equal(value, 0), 0, 1);
      if (value.kind() == TermKind::to_real) return value.args()[0];
    }
    const bool exact = fits_in(held, to) && (is_float(to) || value.sort() == Sort::integer);
    if (is_float(to)) value = to_real(value);
    if (const auto number = value.as_real(); number && is_float(to))
      return to_term(convert(*number, to));
    // Runtimes round to 16 bits by way of float32 anyway.
    const bool is_single = value.kind() == TermKind::apply && value.name() == "to_float";
    if (is_single && is_float(to) && bits_of(to) == 16) value = value.args()[0];
    return exact ? value : apply("to_" + to_string(to), sort_of(to), {value});
  });
  if (fits_in(held, to)) result.held_in = held;
  return result;
}

// The range of a function that never falls, or never rises.
template <double (*kFunction)(double)>
RealRange monotone(const Op& /*op*/, Traits::Operands x) {
  const double a = kFunction(x[0].least);
  const double b = kFunction(x[0].greatest);
  return std::isnan(a) || std::isnan(b) ? RealRange() : RealRange{std::min(a, b), std::max(a, b)};
}

// The range of a function that rises with each operand.
template <double (*kCombine)(double, double)>
RealRange combined(const Op& /*op*/, Traits::Operands x) {
  return std::ranges::fold_left(x.subspan(1), x[0], [](RealRange a, RealRange b) {
    return RealRange{kCombine(a.least, b.least), kCombine(a.greatest, b.greatest)};
  });
}

RealRange clipped(const Op& op, Traits::Operands x) {
  const double least = op.term("min").as_real().value_or(-HUGE_VAL);
  const double greatest = op.term("max").as_real().value_or(HUGE_VAL);
  const auto clip = [&](double value) { return std::min(std::max(value, least), greatest); };
  return {clip(x[0].least), clip(x[0].greatest)};
}

RealRange difference_range(const Op& /*op*/, Traits::Operands x) {
  return {x[0].least - x[1].greatest, x[0].greatest - x[1].least};
}

RealRange absolute_range(const Op& /*op*/, Traits::Operands x) {
  return {x[0].clearance(), x[0].magnitude()};
}

RealRange reciprocal_range(const Op& /*op*/, Traits::Operands x) {
  return x[0].clearance() > 0 ? RealRange{1 / x[0].greatest, 1 / x[0].least} : RealRange();
}

RealRange power_range(const Op& /*op*/, Traits::Operands x) {
  const double exponent = x[1].least;
  if (exponent != x[1].greatest) return {};
  if (std::fmod(exponent, 2) == 1)
    return {std::pow(x[0].least, exponent), std::pow(x[0].greatest, exponent)};
  if (x[0].least < 0 && std::fmod(exponent, 2) != 0) return {};
  const double a = std::pow(x[0].clearance(), exponent);
  const double b = std::pow(x[0].magnitude(), exponent);
  return {std::min(a, b), std::max(a, b)};
}

RealRange within_one(const Op& /*op*/, Traits::Operands /*x*/) { return {-1, 1}; }

void add_activations(Table& table) {
  using enum Effect;
  constexpr auto kRelu = +[](double x) { return std::max(x, 0.0); };
  const Traits rectifier = {.effect = curves, .zeros = Zeros::at_zero};
  table.push_back(
      unary("Relu", {selects, monotone<kRelu>}, [](const Op&, Term x) { return max(x, 0); }));
  table.push_back(
      unary("LeakyRelu", rectifier,
            [](const Op& op, Term x) { return ite(at_most(0, x), x, op.term("alpha") * x); },
            {real_attribute("alpha", 0.01F)}));
  table.push_back(unary("Elu", rectifier,
                        [](const Op& op, Term x) {
                          return ite(at_most(0, x), x, op.term("alpha") * (function("exp", x) - 1));
                        },
                        {real_attribute("alpha", 1)}));
  table.push_back(unary("Sigmoid", {curves, zero_to_one, Zeros::nowhere},
                        [](const Op&, Term x) { return inverse(1 + function("exp", -x)); }));
  table.push_back(unary("Softplus", {curves, not_negative, Zeros::nowhere},
                        [](const Op&, Term x) { return function("log", 1 + function("exp", x)); }));
  table.push_back(unary("Mish", rectifier, [](const Op&, Term x) {
    return x * function("tanh", function("log", 1 + function("exp", x)));
  }));
  table.push_back(unary(
      "HardSigmoid", {curves, zero_to_one},
      [](const Op& op, Term x) { return clamp(op.term("alpha") * x + op.term("beta"), 0, 1); },
      {real_attribute("alpha", 0.2F), real_attribute("beta", 0.5F)}));
  table.push_back(unary("HardSwish", {curves},
                        [](const Op&, Term x) { return x * clamp(x / 6 + real(0.5), 0, 1); }));
  table.push_back(unary("Gelu", rectifier, gelu,
                        {{"approximate", AttributeKind::choice, "none", {"none", "tanh"}}}));
  table.push_back(
      unary("Clip", {selects, clipped},
            [](const Op& op, Term x) { return clamp(x, op.term("min"), op.term("max")); },
            {real_attribute("min", -INFINITY), real_attribute("max", INFINITY)}));
  const auto define_prelu = [](Call& call) {
    call.require_floats();
    call.require_stretches(call[1].shape, call[0].shape);
    return pointwise(call, call[0].element, [](const Op&, const Terms& x) {
      return ite(at_most(0, x[0]), x[0], x[0] * x[1]);
    });
  };
  table.push_back({"PRelu", {Role::data, Role::data}, {}, {}, define_prelu, by_element(rectifier)});
}

void add_functions(Table& table) {
  using enum Effect;
  constexpr auto kExp = +[](double x) { return std::exp(x); };
  constexpr auto kLog = +[](double x) { return std::log(x); };
  constexpr auto kSqrt = +[](double x) { return std::sqrt(x); };
  table.push_back(named_function("Tanh", "tanh", {curves, within_one, Zeros::at_zero}));
  table.push_back(named_function("Exp", "exp", {curves, monotone<kExp>, Zeros::nowhere}));
  table.push_back(
      named_function("Log", "log", {.effect = curves, .range = monotone<kLog>, .edge = 0}));
  table.push_back(named_function(
      "Sqrt", "sqrt",
      {.effect = curves, .range = monotone<kSqrt>, .zeros = Zeros::at_zero, .edge = 0}));
  table.push_back(named_function("Erf", "erf", {curves, within_one, Zeros::at_zero}));
  table.push_back(named_function("Sin", "sin", {curves, within_one}));
  table.push_back(named_function("Cos", "cos", {curves, within_one}));
  table.push_back(named_function("Floor", "floor", {steps, keeps_sign}));
  table.push_back(named_function("Ceil", "ceil", {steps, keeps_sign}));
  table.push_back(
      unary("Reciprocal",
            {.effect = curves, .range = reciprocal_range, .zeros = Zeros::nowhere, .edge = 0},
            [](const Op&, Term x) { return inverse(x); }));
}

SymbolicTensor define_pow(Call& call) {
  call.require_floats();
  return pointwise(call, call[0].element,
                   [](const Op&, const Terms& x) { return power(x[0], x[1]); });
}

void add_arithmetic(Table& table) {
  using enum Effect;
  constexpr auto kNeg = +[](double x) { return -x; };
  constexpr auto kAdd = +[](double a, double b) { return a + b; };
  constexpr auto kMax = +[](double a, double b) { return std::max(a, b); };
  constexpr auto kMin = +[](double a, double b) { return std::min(a, b); };
  const std::vector two = {Role::data, Role::data};
  table.push_back(
      arithmetic("Neg", 1, {selects, monotone<kNeg>}, [](const Terms& x) { return -x[0]; }));
  table.push_back(arithmetic("Abs", 1, {selects, absolute_range},
                             [](const Terms& x) { return max(x[0], -x[0]); }));
  table.push_back(commutative(
      arithmetic("Add", 2, {adds, combined<kAdd>}, [](const Terms& x) { return x[0] + x[1]; })));
  table.push_back(
      arithmetic("Sub", 2, {adds, difference_range}, [](const Terms& x) { return x[0] - x[1]; }));
  table.push_back(
      commutative(arithmetic("Mul", 2, {multiplies}, [](const Terms& x) { return x[0] * x[1]; })));
  table.push_back(
      {"Div", two, {}, {"Binary"}, define_div, by_element({.effect = divides, .edge = 1})});
  table.push_back(
      {"Pow",
       two,
       {},
       {"Binary"},
       define_pow,
       by_element({.effect = curves, .range = power_range, .zeros = Zeros::at_zero, .edge = 0})});
  table.push_back(
      variadic("Sum", {adds, combined<kAdd>}, [](const Terms& x) { return add(x); }, {}));
  table.push_back(variadic("Max", {selects, combined<kMax>},
                           [](const Terms& x) { return std::ranges::fold_left(x, x[0], max); },
                           {"Binary"}));
  table.push_back(variadic("Min", {selects, combined<kMin>},
                           [](const Terms& x) { return std::ranges::fold_left(x, x[0], min); },
                           {"Binary"}));
}

void add_logic(Table& table) {
  const std::vector numbers = {Role::data, Role::data};
  const std::vector truths = {Role::condition, Role::condition};
  table.push_back(predicate("Not", {Role::condition}, [](const Terms& x) { return !x[0]; }));
  table.push_back(
      commutative(predicate("And", truths, [](const Terms& x) { return x[0] && x[1]; })));
  table.push_back(
      commutative(predicate("Or", truths, [](const Terms& x) { return x[0] || x[1]; })));
  table.push_back(
      commutative(predicate("Equal", numbers, [](const Terms& x) { return equal(x[0], x[1]); })));
  table.push_back(predicate("Less", numbers, [](const Terms& x) { return below(x[0], x[1]); }));
  table.push_back(predicate("Greater", numbers, [](const Terms& x) { return below(x[1], x[0]); }));
  table.push_back(
      predicate("LessOrEqual", numbers, [](const Terms& x) { return at_most(x[0], x[1]); }));
  table.push_back(
      predicate("GreaterOrEqual", numbers, [](const Terms& x) { return at_most(x[1], x[0]); }));
  table.push_back(predicate("IsNaN", {Role::data},
                            [](const Terms& x) { return apply("is_nan", Sort::boolean, x); }));
  const auto define_where = [](Call& call) {
    return pointwise(call, call[1].element,
                     [](const Op&, const Terms& x) { return ite(x[0], x[1], x[2]); });
  };
  table.push_back({"Where",
                   {Role::condition, Role::data, Role::data},
                   {},
                   {},
                   define_where,
                   by_element({Effect::overwrites})});
}

}  // namespace

void add_elementwise_operators(Table& table) {
  table.push_back({"Identity",
                   {Role::data},
                   {},
                   {},
                   [](Call& call) { return call[0]; },
                   by_element({Effect::moves})});
  table.push_back({"Cast",
                   {Role::data},
                   {{"to", AttributeKind::element_type}},
                   {},
                   define_cast,
                   by_element({Effect::converts, within_operands})});
  add_activations(table);
  add_functions(table);
  add_arithmetic(table);
  add_logic(table);
}

}  // namespace onnxsat::tensor
