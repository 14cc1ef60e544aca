#include "verify/smt/solver.h"

#include <fmt/format.h>
#include <z3++.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <set>
#include <unordered_map>

#include "tensor/type.h"
#include "verify/smt/guess.h"
#include "verify/smt/lemmas.h"

namespace onnxsat::verify {
namespace {

constexpr unsigned kLinearResources = 2'000'000;
constexpr unsigned kNonlinearResources = 200'000;
// Z3 does not count resources in every loop. This ends those, and no proof comes near it.
constexpr unsigned kBackstopMilliseconds = 5'000;
constexpr std::array<std::int64_t, 6> kGrowingBounds = {2, 3, 6, 80, 5000, tensor::kSizeBound};

class Encoder {
 public:
  Encoder(z3::solver& solver, Products products)
      : solver_(solver), z3_(solver.ctx()), products_(products) {}

  void state(Term formula) {
    solver_.add(encode(formula));
    for (const Term lemma : lemmas_for(formula)) solver_.add(encode(lemma));
  }

  z3::expr encode(Term term) {
    if (const auto found = known_.find(term); found != known_.end()) return found->second;
    z3::expr encoded = translate(term);
    known_.emplace(term, encoded);
    return encoded;
  }

 private:
  z3::sort sort_of(Term term) {
    if (term.sort() == Sort::boolean) return z3_.bool_sort();
    return term.sort() == Sort::real ? z3_.real_sort() : z3_.int_sort();
  }

  z3::expr unknown(Term term, std::string name) {
    while (!names_.insert(name).second) name += fmt::format("!{}", names_.size());
    z3::expr constant = z3_.constant(name.c_str(), sort_of(term));
    if (term.sort() == Sort::integer) {
      const auto [least, greatest] = term.bounds();
      if (least != INT64_MIN) solver_.add(constant >= z3_.int_val(least));
      if (greatest != INT64_MAX) solver_.add(constant <= z3_.int_val(greatest));
    }
    return constant;
  }

  z3::expr literal(Term term) {
    if (term.sort() == Sort::boolean) return z3_.bool_val(term.is_true());
    if (term.sort() == Sort::integer) return z3_.int_val(term.as_integer().value_or(0));
    const double value = term.as_real().value_or(0);
    if (!std::isfinite(value)) return unknown(term, "non_finite");
    int exponent = 0;
    std::frexp(value, &exponent);
    // A double has as many decimal places as binary ones, so this is exact.
    return z3_.real_val(fmt::format("{:.{}f}", value, std::max(0, 53 - exponent)).c_str());
  }

  z3::expr_vector args_of(Term term) {
    z3::expr_vector args(z3_);
    for (const Term arg : term.args()) args.push_back(encode(arg));
    return args;
  }

  z3::expr call(const std::string& name, Term term) {
    z3::sort_vector domain(z3_);
    for (const Term arg : term.args()) domain.push_back(sort_of(arg));
    return z3_.function(name.c_str(), domain, sort_of(term))(args_of(term));
  }

  // A whole number wraps. A fraction is cut off, and means nothing out of range.
  z3::expr to_integer(Term term, tensor::ElementType type) {
    const z3::expr count = z3::pw(z3_.int_val(2), bits_of(type)).simplify();
    const z3::expr span =
        count.is_int() ? count : z3::expr(z3_, Z3_mk_real2int(z3_, count)).simplify();
    const bool is_signed =
        tensor::convert(std::int64_t{-1}, type) == tensor::Scalar(std::int64_t{-1});
    const z3::expr least = is_signed ? (-span / 2).simplify() : z3_.int_val(0);
    const z3::expr x = encode(term.args()[0]);
    const auto fits = [&](const z3::expr& whole) { return least <= whole && whole < least + span; };
    if (x.is_int()) return z3::ite(fits(x), x, z3::mod(x - least, span) + least);
    const auto floor = [&](const z3::expr& y) { return z3::expr(z3_, Z3_mk_real2int(z3_, y)); };
    const z3::expr cut = z3::ite(x >= 0, floor(x), -floor(-x));
    const z3::expr other = call("fn." + term.name(), term);
    solver_.add(fits(other));
    return z3::ite(fits(cut), cut, other);
  }

  z3::expr function(Term term) {
    const auto type = term.name().starts_with("to_")
                          ? tensor::element_type_named(term.name().substr(3))
                          : std::nullopt;
    // Terms hold the upper half of uint64 as negative numbers.
    if (type && is_integer(*type) && type != tensor::ElementType::uint64)
      return to_integer(term, *type);
    if (term.sort() == Sort::real && term.args().size() == 1 &&
        term.args()[0].sort() == Sort::real) {
      const auto floor = [&](const z3::expr& x) {
        return z3::to_real(z3::expr(z3_, Z3_mk_real2int(z3_, x)));
      };
      if (term.name() == "floor") return floor(encode(term.args()[0]));
      if (term.name() == "ceil") return -floor(-encode(term.args()[0]));
    }
    return call("fn." + term.name(), term);
  }

  z3::expr fold(Term term, const std::function<z3::expr(const z3::expr&, const z3::expr&)>& join) {
    z3::expr result = encode(term.args()[0]);
    for (const Term arg : term.args().subspan(1)) result = join(result, encode(arg));
    return result;
  }

  z3::expr multiply(Term term) {
    if (term.sort() == Sort::integer) {
      const auto [coefficient, factors] = integer_monomials(term)[0];
      if (coefficient != 1) return z3_.int_val(coefficient) * encode(tensor::product(factors));
      if (products_ != Products::exact) return unknown(term, "product");
    } else if (products_ == Products::linearized) {
      const auto is_fixed = [](Term factor) {
        return factor.kind() == TermKind::literal && !traits(factor).has_non_finite;
      };
      const auto fixed = std::ranges::find_if(term.args(), is_fixed);
      if (fixed == term.args().end()) return unknown(term, "product");
      Terms others(term.args().begin(), fixed);
      others.insert(others.end(), fixed + 1, term.args().end());
      return encode(*fixed) * encode(tensor::product(others));
    }
    return fold(term, [](const z3::expr& a, const z3::expr& b) { return a * b; });
  }

  z3::expr translate(Term term) {
    const auto arg = [&](std::size_t i) { return encode(term.args()[i]); };
    switch (term.kind()) {
      case TermKind::literal:
        return literal(term);
      case TermKind::symbol:
        return unknown(term, "$" + term.name());
      case TermKind::read:
        return call("at." + term.name(), term);
      case TermKind::apply:
        return function(term);
      case TermKind::inverse:
        if (term.args()[0].as_real().value_or(0) != 0 && !traits(term).has_non_finite)
          return (1 / arg(0)).simplify();
        return call("inverse", term);
      case TermKind::add:
        return z3::sum(args_of(term));
      case TermKind::multiply:
        return multiply(term);
      case TermKind::floor_div:
        return unknown(term, "quotient");
      case TermKind::modulo:
        return unknown(term, "remainder");
      case TermKind::min:
        return fold(term, [](const z3::expr& a, const z3::expr& b) { return z3::min(a, b); });
      case TermKind::max:
        return fold(term, [](const z3::expr& a, const z3::expr& b) { return z3::max(a, b); });
      case TermKind::broadcast:
        return fold(term,
                    [](const z3::expr& a, const z3::expr& b) { return z3::ite(a == 1, b, a); });
      case TermKind::to_real:
        if (term.args()[0].sort() == Sort::integer) return z3::to_real(arg(0));
        return z3::ite(arg(0), z3_.real_val(1), z3_.real_val(0));
      case TermKind::ite:
        return z3::ite(arg(0), arg(1), arg(2));
      case TermKind::equal:
        return arg(0) == arg(1);
      case TermKind::at_most:
        return arg(0) <= arg(1);
      case TermKind::negation:
        return !arg(0);
      case TermKind::conjunction:
        return z3::mk_and(args_of(term));
      case TermKind::disjunction:
        return z3::mk_or(args_of(term));
      case TermKind::sum:
        return unknown(term, "sum");
      case TermKind::maximum:
        break;
    }
    return unknown(term, "maximum");
  }

  z3::solver& solver_;
  z3::context& z3_;
  Products products_;
  std::unordered_map<Term, z3::expr> known_;
  std::set<std::string> names_;
};

struct Z3 {
  explicit Z3(bool nonlinear) : solver(context, z3::solver::simple()) {
    z3::params params(context);
    params.set("rlimit", nonlinear ? kNonlinearResources : kLinearResources);
    params.set("ctrl_c", false);
    if (nonlinear) params.set("timeout", kBackstopMilliseconds);
    solver.set(params);
  }

  z3::context context;
  z3::solver solver;
};

Answer check(z3::solver& solver) {
  const z3::check_result result = solver.check();
  if (result == z3::unknown) return Answer::unknown;
  return result == z3::sat ? Answer::satisfiable : Answer::unsatisfiable;
}

// A linear question has one answer whatever was asked before it, so those share a solver. The
// search on a nonlinear one depends on the solver's past, so that gets a new one.
Answer ask(Term formula, Products products) {
  if (guess_satisfies(formula)) return Answer::satisfiable;
  if (products != Products::linearized) {
    Z3 fresh(true);
    Encoder(fresh.solver, products).state(formula);
    return check(fresh.solver);
  }
  thread_local Z3 shared(false);
  shared.solver.push();
  Encoder(shared.solver, products).state(formula);
  const Answer answer = check(shared.solver);
  shared.solver.pop();
  return answer;
}

std::optional<tensor::Scalar> value_of(const z3::expr& value, Sort sort) {
  if (sort == Sort::boolean) return value.is_true();
  if (sort == Sort::real) return std::strtod(value.get_decimal_string(17).c_str(), nullptr);
  std::int64_t number = 0;
  if (!value.is_numeral_i64(number)) return std::nullopt;
  return number;
}

// Adds a condition if the solver's formulas stay satisfiable with it.
bool try_adding(z3::solver& solver, const z3::expr& condition, std::optional<z3::model>& model) {
  if (model && model->eval(condition, true).is_true()) {
    solver.add(condition);
    return true;
  }
  solver.push();
  solver.add(condition);
  if (check(solver) == Answer::satisfiable) {
    model = solver.get_model();
    return true;
  }
  solver.pop();
  return false;
}

}  // namespace

bool multiplies_reals(Term formula) {
  bool found = false;
  visit(formula, [&](Term part) {
    if (part.kind() == TermKind::multiply && part.sort() == Sort::real) {
      const auto is_unknown = [](Term factor) { return factor.kind() != TermKind::literal; };
      found |= std::ranges::count_if(part.args(), is_unknown) > 1;
    }
    found |= part.kind() == TermKind::inverse || is_call(part, "sqrt");
    return traits(part).has_real;
  });
  return found;
}

Answer solve(Term formula, Products products) {
  static std::mutex mutex;
  static std::array<std::unordered_map<Term, Answer>, 3> answers;
  auto& known = answers.at(static_cast<std::size_t>(products));
  {
    const std::scoped_lock lock(mutex);
    if (const auto found = known.find(formula); found != known.end()) return found->second;
  }
  const Answer answer = ask(formula, products);
  const std::scoped_lock lock(mutex);
  known.emplace(formula, answer);
  return answer;
}

tensor::Valuation valuation_of(const Assignment& values) {
  const auto look_up = [&values](Term symbol) -> std::optional<tensor::Scalar> {
    const auto found = values.find(symbol);
    if (found == values.end()) return std::nullopt;
    return found->second;
  };
  return {.symbol = look_up};
}

std::optional<Assignment> find_values(Term formula, const Terms& wishes) {
  Z3 fresh(true);
  Encoder encoder(fresh.solver, Products::exact);
  encoder.state(formula);
  // Encoding a symbol states its bounds, which must happen before anything is taken back.
  Terms symbols = traits(formula).symbols;
  for (const Term wish : wishes) {
    for (const Term symbol : traits(wish).symbols) add_once(symbols, symbol);
    encoder.encode(wish);
  }
  std::optional<z3::model> model;
  for (const std::int64_t bound : kGrowingBounds) {
    z3::expr small = fresh.context.bool_val(true);
    for (const Term symbol : symbols) {
      if (symbol.sort() != Sort::integer) continue;
      small = small && z3::abs(encoder.encode(symbol)) <= fresh.context.int_val(bound);
    }
    if (try_adding(fresh.solver, small, model)) break;
  }
  if (!model) return std::nullopt;
  for (const Term wish : wishes) try_adding(fresh.solver, encoder.encode(wish), model);
  Assignment values;
  for (const Term symbol : symbols) {
    const auto value = value_of(model->eval(encoder.encode(symbol), true), symbol.sort());
    if (!value) return std::nullopt;
    values.emplace(symbol, *value);
  }
  return values;
}

std::string to_smtlib(Term formula, Products products) {
  thread_local Z3 printer(false);
  printer.solver.push();
  Encoder(printer.solver, products).state(formula);
  std::string text = printer.solver.to_smt2("unsat") + "(reset)\n";
  printer.solver.pop();
  return text;
}

}  // namespace onnxsat::verify
