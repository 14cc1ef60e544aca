// Elementwise operators that only proofs model.

#include <algorithm>

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

Operator further_entry(std::string name, std::vector<Role> operands,
                       std::function<SymbolicTensor(Call&)> define,
                       std::vector<AttributeSpec> attributes = {}) {
  return {std::move(name),   std::move(operands),  std::move(attributes), {},
          std::move(define), {.elementwise = true}};
}

Operator on_floats(std::string name, Term (*formula)(Term)) {
  return further_entry(std::move(name), {Role::data}, [=](Call& call) {
    call.require_floats();
    return pointwise(call, call[0].element,
                     [=](const Op&, const Terms& x) { return formula(x[0]); });
  });
}

void require_integers(Call& call) {
  call.require_numbers();
  call.require(is_integer(call[0].element), "it takes integers only");
}

// Or and exclusive or follow from the bits that both operands have.
Operator on_bits(std::string name, Term (*formula)(Term total, Term shared)) {
  return further_entry(std::move(name), {Role::data, Role::data}, [=](Call& call) {
    require_integers(call);
    return pointwise(call, call[0].element, [=](const Op&, Terms x) {
      std::ranges::sort(x, TermOrder());
      return formula(x[0] + x[1], apply("bit_and", Sort::integer, x));
    });
  });
}

SymbolicTensor define_bitwise_not(Call& call) {
  require_integers(call);
  const Term all_ones = to_term(convert(std::int64_t{-1}, call[0].element));
  return pointwise(call, call[0].element,
                   [=](const Op&, const Terms& x) { return all_ones - x[0]; });
}

SymbolicTensor define_sign(Call& call) {
  call.require_numbers();
  return pointwise(call, call[0].element, [](const Op&, const Terms& x) {
    return ite(below(0, x[0]), 1, ite(below(x[0], 0), -1, x[0]));
  });
}

// With `fmod` the result has the dividend's sign, and else the divisor's.
SymbolicTensor define_mod(Call& call) {
  call.require_numbers();
  const bool truncates = call.op.integer("fmod") != 0;
  if (is_float(call[0].element)) {
    call.require(truncates, "floats need fmod");
    return pointwise(call, call[0].element, [](const Op&, const Terms& x) {
      const Term ratio = x[0] / x[1];
      return x[0] - x[1] * ite(below(ratio, 0), function("ceil", ratio), function("floor", ratio));
    });
  }
  call.require_everywhere(
      call[1].shape, [divisor = call[1]](const Index& index) { return !equal(divisor(index), 0); },
      "an integer is divided by zero");
  return pointwise(call, call[0].element, [=](const Op&, const Terms& x) {
    if (!truncates) return modulo(x[0], x[1]);
    const Term size = max(x[1], -x[1]);
    return ite(at_most(0, x[0]), modulo(x[0], size), -modulo(-x[0], size));
  });
}

SymbolicTensor define_is_inf(Call& call) {
  call.require_floats();
  return pointwise(call, ElementType::boolean, [](const Op& op, const Terms& x) {
    const bool negative = op.integer("detect_negative") != 0;
    const bool positive = op.integer("detect_positive") != 0;
    const Term counts =
        negative == positive ? truth(positive) : (positive ? below(0, x[0]) : below(x[0], 0));
    return apply("is_inf", Sort::boolean, x) && counts;
  });
}

SymbolicTensor define_xor(Call& call) {
  return pointwise(call, ElementType::boolean,
                   [](const Op&, const Terms& x) { return !equal(x[0], x[1]); });
}

// A function with a domain is written with a root or a logarithm that has the same one.
void add_angles(Table& table) {
  static constexpr auto kOtherLeg = [](Term x) { return function("sqrt", 1 - x * x); };
  table.push_back(on_floats("Tan", [](Term x) { return function("sin", x) / function("cos", x); }));
  table.push_back(on_floats("Atan", [](Term x) { return function("atan", x); }));
  table.push_back(
      on_floats("Asin", [](Term x) { return apply("atan2", Sort::real, {x, kOtherLeg(x)}); }));
  table.push_back(
      on_floats("Acos", [](Term x) { return apply("atan2", Sort::real, {kOtherLeg(x), x}); }));
  table.push_back(on_floats(
      "Sinh", [](Term x) { return real(0.5) * (function("exp", x) - function("exp", -x)); }));
  table.push_back(on_floats(
      "Cosh", [](Term x) { return real(0.5) * (function("exp", x) + function("exp", -x)); }));
  table.push_back(on_floats("Asinh", [](Term x) { return function("asinh", x); }));
  table.push_back(on_floats("Acosh", [](Term x) {
    return function("log", x + function("sqrt", x - 1) * function("sqrt", x + 1));
  }));
  table.push_back(on_floats("Atanh", [](Term x) {
    return real(0.5) * (function("log", 1 + x) - function("log", 1 - x));
  }));
}

}  // namespace

void add_further_elementwise_operators(Table& table) {
  const auto flag = [](std::string name, int fallback) {
    return AttributeSpec{std::move(name), AttributeKind::flag, Term(fallback)};
  };
  add_angles(table);
  const std::size_t first_stepping = table.size();
  table.push_back(on_floats("Round", round_to_even));
  table.push_back(further_entry("Sign", {Role::data}, define_sign));
  table.push_back(further_entry("Mod", {Role::data, Role::data}, define_mod, {flag("fmod", 0)}));
  table.push_back(further_entry("BitwiseNot", {Role::data}, define_bitwise_not));
  table.push_back(on_bits("BitwiseAnd", [](Term, Term shared) { return shared; }));
  table.push_back(on_bits("BitwiseOr", [](Term total, Term shared) { return total - shared; }));
  table.push_back(
      on_bits("BitwiseXor", [](Term total, Term shared) { return total - 2 * shared; }));
  const std::size_t first_testing = table.size();
  table.push_back(further_entry("IsInf", {Role::data}, define_is_inf,
                                {flag("detect_negative", 1), flag("detect_positive", 1)}));
  table.push_back(further_entry("Xor", {Role::condition, Role::condition}, define_xor));
  for (std::size_t i = first_stepping; i < table.size(); ++i)
    table[i].traits.effect = i < first_testing ? Effect::steps : Effect::tests;
}

}  // namespace onnxsat::tensor
