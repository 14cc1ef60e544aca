// Computes terms on numbers. NaN and infinities behave as in IEEE arithmetic.

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "tensor/resampling.h"
#include "tensor/term_node.h"
#include "tensor/type.h"

namespace onnxsat::tensor {
namespace {

// Terms up to this size are cheaper to compute again than to look up.
constexpr int kWorthRemembering = 64;

std::optional<Scalar> applied(const std::string& name, std::span<const Scalar> args) {
  static const std::map<std::string_view, double (*)(double)> functions = {
      {"exp", std::exp},   {"log", std::log},   {"sqrt", std::sqrt},  {"erf", std::erf},
      {"tanh", std::tanh}, {"sin", std::sin},   {"cos", std::cos},    {"floor", std::floor},
      {"ceil", std::ceil}, {"atan", std::atan}, {"asinh", std::asinh}};
  if (name == "pow" && args.size() == 2) return std::pow(to_double(args[0]), to_double(args[1]));
  if (name == "atan2" && args.size() == 2)
    return std::atan2(to_double(args[0]), to_double(args[1]));
  if (name == "bit_and" && args.size() == 2)
    return std::get<std::int64_t>(args[0]) & std::get<std::int64_t>(args[1]);
  if (name == kResampling) return resampling_weight(args);
  if (args.size() != 1) return std::nullopt;
  if (name == "is_nan") return std::isnan(to_double(args[0]));
  if (name == "is_inf") return std::isinf(to_double(args[0]));
  if (name.starts_with("to_")) {
    if (const auto type = element_type_named(name.substr(3))) return convert(args[0], *type);
  }
  const auto function = functions.find(name);
  if (function == functions.end()) return std::nullopt;
  return function->second(to_double(args[0]));
}

Scalar combined_integers(TermKind kind, Wide a, Wide b) {
  const auto wrapped = [](Wide value) { return static_cast<std::int64_t>(value); };
  switch (kind) {
    case TermKind::add:
      return wrapped(a + b);
    case TermKind::multiply:
      return wrapped(a * b);
    case TermKind::floor_div:
      return wrapped(floor_quotient(a, b));
    case TermKind::modulo:
      return wrapped(a - b * floor_quotient(a, b));
    case TermKind::min:
      return wrapped(std::min(a, b));
    case TermKind::max:
      return wrapped(std::max(a, b));
    case TermKind::broadcast:
      return wrapped(a == 1 ? b : a);
    case TermKind::equal:
      return a == b;
    default:
      return a <= b;
  }
}

Scalar combined(TermKind kind, Scalar left, Scalar right) {
  if (std::holds_alternative<std::int64_t>(left) && std::holds_alternative<std::int64_t>(right)) {
    return combined_integers(kind, std::get<std::int64_t>(left), std::get<std::int64_t>(right));
  }
  const double a = to_double(left);
  const double b = to_double(right);
  switch (kind) {
    case TermKind::add:
      return a + b;
    case TermKind::multiply:
      return a * b;
    case TermKind::min:
      return std::isnan(a) || a < b ? a : b;
    case TermKind::max:
      return std::isnan(a) || a > b ? a : b;
    case TermKind::conjunction:
      return a != 0 && b != 0;
    case TermKind::disjunction:
      return a != 0 || b != 0;
    case TermKind::equal:
      return a == b;
    default:
      return a <= b;
  }
}

class Evaluator {
 public:
  explicit Evaluator(const Valuation& valuation) : valuation_(valuation) {}

  std::optional<Scalar> operator()(Term term) {
    if (term.size() <= kWorthRemembering || !bound_.empty()) return compute(term);
    if (const auto known = known_.find(term); known != known_.end()) return known->second;
    const auto result = compute(term);
    known_.emplace(term, result);
    return result;
  }

 private:
  std::optional<Scalar> compute(Term term) {
    const auto args = term.args();
    switch (term.kind()) {
      case TermKind::literal:
        if (const auto value = term.as_integer()) return *value;
        if (const auto value = term.as_real()) return *value;
        return term.is_true();
      case TermKind::symbol:
        return symbol(term);
      case TermKind::read:
      case TermKind::apply:
        return call(term);
      case TermKind::ite: {
        const auto condition = (*this)(args[0]);
        return condition ? (*this)(args[to_double(*condition) != 0 ? 1 : 2]) : std::nullopt;
      }
      case TermKind::inverse:
        return (*this)(args[0]).transform([](Scalar x) { return Scalar(1 / to_double(x)); });
      case TermKind::to_real:
        return (*this)(args[0]).transform([](Scalar x) { return Scalar(to_double(x)); });
      case TermKind::negation:
        return (*this)(args[0]).transform([](Scalar x) { return Scalar(to_double(x) == 0); });
      case TermKind::sum:
        return reduce(term, 1, term.sort() == Sort::real ? Scalar(0.0) : Scalar(std::int64_t{0}));
      case TermKind::maximum:
        return reduce(term, 2, term.sort() == Sort::real ? Scalar(-HUGE_VAL) : Scalar(INT64_MIN));
      default:
        return chain(term);
    }
  }

  std::optional<Scalar> symbol(Term term) {
    for (std::size_t i = bound_.size(); i-- > 0;) {
      if (bound_[i].first == term) return bound_[i].second;
    }
    return valuation_.symbol ? valuation_.symbol(term) : std::nullopt;
  }

  std::optional<Scalar> chain(Term term) {
    const bool logical =
        term.kind() == TermKind::conjunction || term.kind() == TermKind::disjunction;
    std::optional<Scalar> result;
    bool unknown = false;
    for (const Term arg : term.args()) {
      const auto value = (*this)(arg);
      if (!value && !logical) return std::nullopt;
      unknown |= !value;
      if (!value) continue;
      if (logical && (to_double(*value) != 0) == (term.kind() == TermKind::disjunction))
        return value;
      result = result ? combined(term.kind(), *result, *value) : *value;
    }
    return unknown ? std::nullopt : result;
  }

  std::optional<Scalar> call(Term term) {
    std::vector<Scalar> values;
    std::vector<std::int64_t> index;
    for (const Term arg : term.args()) {
      const auto value = (*this)(arg);
      if (!value) return std::nullopt;
      if (term.kind() == TermKind::read) {
        // The prover's unknown functions are reads too, and may take reals.
        const auto* place = std::get_if<std::int64_t>(&*value);
        if (place == nullptr) return std::nullopt;
        index.push_back(*place);
      } else {
        values.push_back(*value);
      }
    }
    if (term.kind() == TermKind::apply) return applied(term.name(), values);
    return valuation_.element ? valuation_.element(term.name(), index) : std::nullopt;
  }

  // Folds the body into `total` over the binder's variables from argument `position` on.
  std::optional<Scalar> reduce(Term binder, std::size_t position, Scalar total) {
    const auto args = binder.args();
    const bool is_sum = binder.kind() == TermKind::sum;
    if (position == args.size()) {
      const auto counts = is_sum ? Scalar(true) : (*this)(args[1]);
      if (counts == Scalar(false)) return total;
      const auto value = counts ? (*this)(args[0]) : std::nullopt;
      if (!value) return std::nullopt;
      return combined(is_sum ? TermKind::add : TermKind::max, total, *value);
    }
    const auto extent = (*this)(args[position + 1]);
    if (!extent) return std::nullopt;
    std::optional<Scalar> result = total;
    for (std::int64_t k = 0; result && k < std::get<std::int64_t>(*extent); ++k) {
      bound_.emplace_back(args[position], k);
      result = reduce(binder, position + 2, *result);
      bound_.pop_back();
    }
    return result;
  }

  const Valuation& valuation_;
  std::vector<std::pair<Term, std::int64_t>> bound_;
  std::unordered_map<Term, std::optional<Scalar>> known_;
};

}  // namespace

std::optional<Scalar> evaluate(Term term, const Valuation& valuation) {
  return Evaluator(valuation)(term);
}

double to_double(Scalar scalar) {
  return std::visit([](auto value) { return static_cast<double>(value); }, scalar);
}

Term to_term(Scalar scalar) {
  if (const auto* value = std::get_if<std::int64_t>(&scalar)) return *value;
  if (const auto* value = std::get_if<double>(&scalar)) return real(*value);
  return truth(std::get<bool>(scalar));
}

}  // namespace onnxsat::tensor
