#include "verify/algebra/extended.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "verify/smt/deadline.h"

namespace onnxsat::verify {
namespace {

using tensor::real;
using enum Extended::Kind;

constexpr std::string_view kKnownFinite = "known_finite";
constexpr std::string_view kSoftmaxInRow = "softmax_in_row";

bool is_test(Term term) { return is_call(term, "is_nan") || is_call(term, "is_inf"); }

Term kind_from(Term is_nan, Term is_above, Term is_below) {
  return ite(is_nan, int{kNaN},
             ite(is_above, int{kAbove}, ite(is_below, int{kBelow}, int{kFinite})));
}

Term is_above(const Extended& x) { return x.may_be_infinite ? x.is(kAbove) : tensor::truth(false); }
Term is_below(const Extended& x) { return x.may_be_infinite ? x.is(kBelow) : tensor::truth(false); }
Term is_infinite(const Extended& x) { return is_above(x) || is_below(x); }
Term is_nought(const Extended& x) { return x.is(kFinite) && equal(x.value, real(0)); }
Term is_negative(const Extended& x) {
  return is_below(x) || (x.is(kFinite) && less(x.value, real(0)));
}

Extended sum_of_two(const Extended& a, const Extended& b) {
  const Term value = a.value + b.value;
  if (a.kind == 0) return {b.kind, value, b.may_be_infinite};
  if (b.kind == 0) return {a.kind, value, a.may_be_infinite};
  const Term above = is_above(a) || is_above(b);
  const Term below = is_below(a) || is_below(b);
  return {kind_from(a.is(kNaN) || b.is(kNaN) || (above && below), above, below), value,
          a.may_be_infinite || b.may_be_infinite};
}

Extended product_of_two(const Extended& a, const Extended& b) {
  const Term infinite = is_infinite(a) || is_infinite(b);
  const Term is_nan = a.is(kNaN) || b.is(kNaN) || (infinite && (is_nought(a) || is_nought(b)));
  return {kind_from(is_nan, infinite && equal(is_negative(a), is_negative(b)), infinite),
          a.value * b.value, a.may_be_infinite || b.may_be_infinite};
}

Extended chosen(Term condition, const Extended& a, const Extended& b) {
  return {ite(condition, a.kind, b.kind), ite(condition, a.value, b.value),
          a.may_be_infinite || b.may_be_infinite};
}

Term is_at_most(const Extended& a, const Extended& b) {
  const Term in_order =
      is_below(a) || is_above(b) || (a.is(kFinite) && b.is(kFinite) && at_most(a.value, b.value));
  return !a.is(kNaN) && !b.is(kNaN) && in_order;
}

Extended extreme_of_two(bool is_max, const Extended& a, const Extended& b) {
  if (a.kind == 0 && b.kind == 0)
    return {0, is_max ? max(a.value, b.value) : min(a.value, b.value)};
  return chosen(a.is(kNaN) || (is_max ? is_at_most(b, a) : is_at_most(a, b)), a, b);
}

// A condition that chooses within the term, and does not itself use the variable.
std::optional<Term> outer_choice(Term term, Term variable) {
  std::optional<Term> found;
  visit(term, [&](Term part) {
    if (found || !mentions(part, variable)) return false;
    if (part.kind() == TermKind::ite && !mentions(part.args()[0], variable)) found = part.args()[0];
    return true;
  });
  return found;
}

}  // namespace

Term known_finite(Term element) { return tensor::apply(kKnownFinite, Sort::real, {element}); }

// The row is held as a maximum, which no constructor simplifies away.
Term softmax_in_row(Term element, Term extent, const std::function<Term(Term)>& row) {
  const Term whole = tensor::maximum({extent}, [&](const Terms& k) {
    return tensor::GuardedCell{tensor::truth(true), row(k[0])};
  });
  return tensor::apply(kSoftmaxInRow, Sort::real, {element, whole});
}

bool has_test(Term term) {
  bool found = false;
  visit_scoped(term, [&](Term part, const Terms&) {
    found |= is_test(part) || is_call(part, kKnownFinite) || is_call(part, kSoftmaxInRow);
    return !found;
  });
  return found;
}

Terms tested_tensors(Term term) {
  Terms tensors;
  const auto note_reads = [&](Term part, const Terms&) {
    if (part.kind() == TermKind::read && part.sort() == Sort::real)
      add_once(tensors, tensor::read(part.name(), Sort::real, {}));
    return !is_call(part, kKnownFinite);
  };
  visit_scoped(term, [&](Term part, const Terms&) {
    if (is_test(part)) visit_scoped(part, note_reads);
    return !is_test(part);
  });
  return tensors;
}

Extended Extender::operator()(Term term) {
  if (!traits(term).has_real) return {0, term};
  if (const auto found = known_.find(term); found != known_.end()) return found->second;
  Deadline::check();
  return known_.emplace(term, extend(term)).first->second;
}

Extended Extender::extend(Term term) {
  if (is_binder(term)) return extend_binder(term);
  if (term.kind() == TermKind::apply) return extend_call(term);
  if (term.kind() == TermKind::inverse) return extend_inverse(term);
  if (const auto number = term.as_real(); number && !std::isfinite(*number)) {
    if (std::isnan(*number)) return {int{kNaN}, real(0)};
    return {int{*number > 0 ? kAbove : kBelow}, real(0), true};
  }
  std::vector<Extended> parts;
  for (const Term arg : term.args()) parts.push_back((*this)(arg));
  const bool on_reals = !parts.empty() && term.args().back().sort() == Sort::real;
  switch (on_reals ? term.kind() : TermKind::literal) {
    case TermKind::add:
      return std::ranges::fold_left(std::span(parts).subspan(1), parts[0], sum_of_two);
    case TermKind::multiply:
      return std::ranges::fold_left(std::span(parts).subspan(1), parts[0], product_of_two);
    case TermKind::min:
    case TermKind::max:
      return extreme_of_two(term.kind() == TermKind::max, parts[0], parts[1]);
    case TermKind::ite:
      return chosen(parts[0].value, parts[1], parts[2]);
    case TermKind::at_most:
      return {0, is_at_most(parts[0], parts[1])};
    case TermKind::equal:
      return {0, is_at_most(parts[0], parts[1]) && is_at_most(parts[1], parts[0])};
    default:
      break;
  }
  const Term plain = map_args(term, [this](Term arg) { return (*this)(arg).value; });
  if (plain.kind() != TermKind::read ||
      !std::ranges::contains(wild_, tensor::read(plain.name(), plain.sort(), {}))) {
    return {0, plain};
  }
  const auto flag = [&](std::string_view name) {
    return tensor::read(fmt::format("{}%{}", plain.name(), name), Sort::boolean,
                        {plain.args().begin(), plain.args().end()});
  };
  return {kind_from(flag("nan"), flag("above"), flag("below")), plain, true};
}

// A zero has a sign, which depends on how it was computed.
Extended Extender::extend_inverse(Term term) {
  const Extended x = (*this)(term.args()[0]);
  const Term pole = is_nought(x);
  const Term is_plus = unknown_about(term, traits(term).symbols);
  return {kind_from(x.is(kNaN), pole && is_plus, pole),
          ite(is_infinite(x), real(0), inverse(x.value)), !pole.is_false()};
}

Extended Extender::extend_call(Term term) {
  const std::string& name = term.name();
  if (name == kSoftmaxInRow) return extend_softmax(term);
  const Term plain = map_args(term, [this](Term arg) { return (*this)(arg).value; });
  const Extended x = (*this)(term.args()[0]);
  const Term no = tensor::truth(false);
  if (name == kKnownFinite) return {0, x.value};
  if (name == "is_nan") return {0, x.is(kNaN)};
  if (name == "is_inf") return {0, is_infinite(x)};
  if (name == "floor" || name == "ceil") return {x.kind, plain, x.may_be_infinite};
  if (name == "exp") {
    return {kind_from(x.is(kNaN), is_above(x), no), ite(is_below(x), real(0), plain),
            x.may_be_infinite};
  }
  if (name == "tanh" || name == "erf") {
    return {kind_from(x.is(kNaN), no, no),
            ite(is_above(x), real(1), ite(is_below(x), real(-1), plain))};
  }
  if (name == "sqrt" || name == "log") {
    return {kind_from(x.is(kNaN) || is_negative(x), is_above(x), name == "log" ? is_nought(x) : no),
            plain, x.may_be_infinite || name == "log"};
  }
  // Any other is some function of its arguments' kinds and values.
  Terms arguments;
  Term is_usual = tensor::truth(name != "pow");
  for (const Term arg : term.args()) {
    const Extended part = (*this)(arg);
    is_usual = is_usual && part.is(kFinite);
    arguments.push_back(part.kind);
    arguments.push_back(arg.sort() == Sort::real ? ite(part.is(kFinite), part.value, real(0))
                                                 : part.value);
  }
  if (name == "pow") is_usual = less(real(0), arguments[1]) && equal(arguments[2], 0);
  const auto unknown = [&](std::string_view part, Sort sort) {
    return tensor::apply(fmt::format("{}%{}", name, part), sort, arguments);
  };
  const Term value = ite(is_usual, plain, unknown("value", term.sort()));
  if (term.sort() != Sort::real || is_usual.is_true()) return {0, value};
  const Term kind = kind_from(unknown("nan", Sort::boolean), unknown("above", Sort::boolean),
                              unknown("below", Sort::boolean));
  return {ite(is_usual, 0, kind), value, true};
}

Extended Extender::extend_binder(Term term) {
  const Binder binder = binder_of(term);
  const Extended body = (*this)(binder.body);
  const Term guard = (*this)(binder.guard).value;
  const auto somewhere = [&](Term condition) {
    condition = guard && condition;
    for (std::size_t i = binder.variables.size(); i-- > 0;)
      condition = anywhere(condition, binder.variables[i], binder.extents[i]);
    return condition;
  };
  const auto at = [&](Term part, const Terms& cell) {
    return replace(part, binder.variables, cell);
  };
  const Term is_nan = somewhere(body.is(kNaN));
  const Term above = somewhere(is_above(body));
  const Term below = somewhere(is_below(body));
  if (term.kind() == TermKind::sum) {
    return {kind_from(is_nan || (above && below), above, below),
            tensor::sum(binder.extents, [&](const Terms& k) { return at(body.value, k); }),
            body.may_be_infinite};
  }
  const Term largest = tensor::maximum(binder.extents, [&](const Terms& k) {
    return tensor::GuardedCell{at(guard && !is_below(body), k), at(body.value, k)};
  });
  return {kind_from(is_nan, above, below && !somewhere(body.is(kFinite))), largest,
          body.may_be_infinite};
}

Extended Extender::extend_softmax(Term term) {
  const Binder row = binder_of(term.args()[1]);
  const Extended entry = (*this)(row.body);
  const auto somewhere = [&](Term condition) {
    return anywhere(condition, row.variables[0], row.extents[0]);
  };
  const auto weight = [](const Extended& x) {
    return ite(is_below(x), real(0), tensor::apply("exp", Sort::real, {x.value}));
  };
  const Term total = tensor::sum(
      row.extents, [&](const Terms& k) { return replace(weight(entry), row.variables, k); });
  const Term is_spoiled =
      somewhere(entry.is(kNaN) || is_above(entry)) ||
      (entry.may_be_infinite ? !somewhere(entry.is(kFinite)) : tensor::truth(false));
  return {ite(is_spoiled, int{kNaN}, 0), weight((*this)(term.args()[0])) / total};
}

// The answer is an unknown of the places that the condition reads, so that Z3 sees two questions
// about the same row to be one.
Term Extender::anywhere(Term condition, Term variable, Term extent) {
  const Term has_cells = less(Term(0), extent);
  if (!mentions(condition, variable)) return has_cells && condition;
  if (const auto choice = outer_choice(condition, variable)) {
    const auto in_branch = [&](bool holds) {
      return anywhere(substitute(condition, *choice, tensor::truth(holds)), variable, extent);
    };
    return ite(*choice, in_branch(true), in_branch(false));
  }
  Terms arguments = {extent};
  Terms stand_ins = {tensor::dimension("%cell")};
  const auto stand_in = [&](Term index) {
    if (mentions(index, variable)) return replace(index, {variable}, {stand_ins[0]});
    const auto place =
        std::ranges::find(arguments.begin() + 1, arguments.end(), index) - arguments.begin();
    if (place == std::ssize(arguments)) {
      arguments.push_back(index);
      stand_ins.push_back(tensor::variable(fmt::format("%place{}", place), index.sort()));
    }
    return stand_ins[place];
  };
  Term subject = substitute(condition, [&](Term part) -> std::optional<Term> {
    if (is_binder(part)) return part;
    if (part.kind() != TermKind::read) return std::nullopt;
    return map_args(part, stand_in);
  });
  subject = replace(subject, {variable}, {stand_ins[0]});
  for (const Term symbol : traits(subject).symbols) {
    if (!std::ranges::contains(stand_ins, symbol)) arguments.push_back(symbol);
  }
  return ite(equal(extent, 1), replace(condition, {variable}, {0}),
             has_cells && unknown_about(subject, std::move(arguments)));
}

Term Extender::unknown_about(Term subject, Terms arguments) {
  add_once(subjects_, subject);
  const auto number = std::ranges::find(subjects_, subject) - subjects_.begin();
  return tensor::read(fmt::format("%unknown{}", number), Sort::boolean, std::move(arguments));
}

}  // namespace onnxsat::verify
