// To show that a difference is 0:
//   1. split on each condition on sizes and indices, dropping the cases that Z3 excludes;
//   2. bring it into normal form;
//   3. give one spelling to atoms that are provably equal, such as reads at equal indices;
//   4. drop each group of sums over the same tensors whose bodies cancel at every point;
//   5. multiply by each divisor that cannot be 0, and start again;
//   6. hand Z3 what is left, with the premises and lemmas that bear on it.
// Steps 3 and 4 use the whole procedure again, on smaller terms.

#include "verify/algebra/reasoner.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "verify/algebra/alignment.h"
#include "verify/algebra/binder_lemmas.h"

namespace onnxsat::verify {
namespace {

using tensor::real;

constexpr std::size_t kMostSuspects = 12;
constexpr int kDeepestSums = 6;
constexpr int kDeepest = 600;
constexpr int kMostCasesOnData = 6;
constexpr double kLargestTried = 200;
constexpr double kClearlyNotZero = 1e-9;

class Deeper {
 public:
  explicit Deeper(int& depth) : depth_(++depth) {}
  Deeper(const Deeper&) = delete;
  Deeper& operator=(const Deeper&) = delete;
  ~Deeper() { --depth_; }

 private:
  int& depth_;
};

bool is_atom(Term term) {
  switch (term.kind()) {
    case TermKind::literal:
    case TermKind::symbol:
    case TermKind::add:
    case TermKind::multiply:
      return false;
    default:
      return term.sort() != Sort::boolean || term.kind() == TermKind::apply;
  }
}

bool has_only_plain_atoms(const Polynomial& polynomial) {
  return std::ranges::all_of(polynomial, [](const Summand& summand) {
    return std::ranges::all_of(summand.factors, [](Term factor) {
      return factor.kind() == TermKind::read || factor.kind() == TermKind::sum ||
             is_call(factor, "exp");
    });
  });
}

bool commutes(Term term) {
  using enum TermKind;
  return std::ranges::contains(std::array{add, multiply, min, max, equal, conjunction, disjunction},
                               term.kind());
}

// The outermost choice between reals that no sum's variable has a say in.
std::optional<Term> first_choice_on_data(Term term) {
  std::optional<Term> found;
  visit_scoped(term, [&](Term part, const Terms& bound) {
    if (found || part.sort() != Sort::real) return false;
    const bool is_extreme = part.kind() == TermKind::min || part.kind() == TermKind::max;
    if (is_extreme && !mentions_any(part, bound)) found = part;
    if (part.kind() == TermKind::ite && !mentions_any(part.args()[0], bound)) found = part;
    return !found;
  });
  return found;
}

// Arithmetic on an infinity obeys none of the laws of the reals, so it becomes an unknown
// function. Choosing one, and comparing with one, stay as they are.
Term sealed(Term term) {
  if (!traits(term).has_non_finite) return term;
  if (term.kind() == TermKind::literal) {
    if (term.as_real() == term.as_real()) return term;
    throw TooHard("it holds a NaN");
  }
  Terms args;
  for (const Term arg : term.args()) args.push_back(sealed(arg));
  const TermKind kind = term.kind();
  if (kind == TermKind::add || kind == TermKind::multiply || kind == TermKind::inverse ||
      kind == TermKind::apply) {
    const std::string name = "extended_" + std::to_string(static_cast<int>(kind)) + term.name();
    return tensor::apply(name, term.sort(), std::move(args));
  }
  if (kind == TermKind::sum) args[0] = tensor::apply("extended", term.sort(), {args[0]});
  return with_args(term, std::move(args));
}

}  // namespace

Reasoner::Reasoner(Context& context, Effort effort, Nearness* nearness)
    : context_(context),
      effort_(effort),
      nearness_(nearness),
      normalizer_(context, effort.spell_out, nearness) {}

bool Reasoner::proves_alike(Term a, Term b) {
  if (a == b) return true;
  if (a.sort() != b.sort()) return false;
  if (traits(a).is_discrete() && traits(b).is_discrete()) return context_.entails(equal(a, b));
  for (const Term side : {a, b}) {
    if (side.kind() != TermKind::ite || !traits(side.args()[0]).is_discrete()) continue;
    const Term condition = side.args()[0];
    return std::ranges::all_of(std::array{true, false}, [&](bool holds) {
      if (context_.excludes(holds ? condition : !condition)) return true;
      const Context::Scope scope(context_, holds ? condition : !condition);
      return proves_alike(in_case(a, condition, holds), in_case(b, condition, holds));
    });
  }
  if (a.kind() != b.kind() || a.name() != b.name() || a.args().empty() ||
      a.args().size() != b.args().size()) {
    return false;
  }
  const auto alike = [this](Term x, Term y) { return proves_alike(x, y); };
  if (is_binder(a)) {
    const Context::Names names(context_);
    const Binder x = binder_of(a);
    const Binder y = binder_of(b);
    if (!std::ranges::equal(x.extents, y.extents, alike)) return false;
    const Terms cell = context_.fresh_indices(x.variables.size());
    const Context::Scope scope(context_, within(cell, x.extents));
    return alike(replace(x.guard, x.variables, cell), replace(y.guard, y.variables, cell)) &&
           alike(replace(x.body, x.variables, cell), replace(y.body, y.variables, cell));
  }
  if (!commutes(a)) return std::ranges::equal(a.args(), b.args(), alike);
  Terms left(b.args().begin(), b.args().end());
  return std::ranges::all_of(a.args(), [&](Term arg) {
    const auto twin = std::ranges::find_if(left, [&](Term other) { return alike(arg, other); });
    if (twin == left.end()) return false;
    left.erase(twin);
    return true;
  });
}

bool Reasoner::proves_equal(Term a, Term b) {
  if (a.sort() == Sort::boolean) return same_value(sealed(a), sealed(b)) || proves(equal(a, b));
  return settles(a == b ? real(0) : to_real(sealed(a)) - to_real(sealed(b)));
}

bool Reasoner::proves(Term statement) { return settles(sealed(statement)); }

// Whether a condition holds, or a number is 0.
bool Reasoner::settles(Term term) {
  if (term == real(0)) return context_.excludes(tensor::truth(false));
  const Deeper deeper(depth_);
  if (depth_ > kDeepest) throw TooHard("its cases nest too deeply");
  if (const auto condition = first_case(term)) return by_cases(term, *condition);
  if (term.sort() != Sort::boolean) return is_zero(term);
  Atoms atoms;
  return ask_solver(unify(normalizer_.normalize(term), atoms), atoms);
}

bool Reasoner::by_cases(Term term, Term condition) {
  const Term open = context_.simplify(condition);
  if (open.kind() == TermKind::literal) return settles(in_case(term, condition, open.is_true()));
  return std::ranges::all_of(std::array{true, false}, [&](bool holds) {
    const Context::Scope scope(context_, holds ? open : !open);
    return settles(in_case(term, condition, holds));
  });
}

bool Reasoner::is_zero(Term term) {
  Polynomial rest = normalizer_.polynomial(term);
  if (rest.empty()) return settles(real(0));
  const Term normal = term_of(rest);
  if (const auto condition = first_case(normal)) return by_cases(normal, *condition);
  Atoms atoms;
  for (Summand& summand : rest) {
    for (Term& factor : summand.factors) factor = unify(factor, atoms);
  }
  rest = collect(std::move(rest));
  if (nearness_ != nullptr) rest = nearness_->without_rounding_errors(rest);
  rest = without_cancelling_sums(rest);
  if (rest.empty()) return settles(real(0));
  const Term residue = term_of(rest);
  if (!may_search() || (multiplies_reals(residue) && is_seen_to_differ(residue))) return give_up();
  // Z3 knows no more of elements and sums than we do, unless a fact speaks of them.
  if (inside_atoms_ > 0 && has_only_plain_atoms(rest) &&
      !traits(context_.all_that_bears_on(residue)).has_real)
    return give_up();
  if (const auto cleared = without_denominator(rest, atoms)) return settles(*cleared);
  if (ask_solver(equal(residue, real(0)), atoms)) return true;
  if (!effort_.spell_out || inside_atoms_ > 0) return false;
  if (first_choice_on_data(residue)) return by_cases_on_data(residue);
  // Logarithms add up where their arguments multiply.
  const auto is_log = [](const Summand& summand) {
    return summand.factors.size() == 1 && is_call(summand.factors[0], "log");
  };
  if (std::ranges::none_of(rest, is_log)) return false;
  const Deeper deeper(inside_atoms_);
  return settles(tensor::apply("exp", Sort::real, {residue}) - 1);
}

// Z3 splits on these itself, but cannot move one out of a sum or a function.
bool Reasoner::by_cases_on_data(Term term) {
  const auto choice = first_choice_on_data(term);
  if (!choice || data_cases_ == kMostCasesOnData) return false;
  const Deeper deeper(data_cases_);
  const auto args = choice->args();
  const bool is_ite = choice->kind() == TermKind::ite;
  const Term condition = is_ite ? args[0] : at_most(args[0], args[1]);
  return std::ranges::all_of(std::array{true, false}, [&](bool holds) {
    const bool takes_first = holds == (choice->kind() == TermKind::min);
    const Term simpler = is_ite ? substitute(term, condition, tensor::truth(holds))
                                : substitute(term, *choice, args[takes_first ? 0 : 1]);
    premises.push_back({{}, holds ? condition : !condition});
    Atoms atoms;
    const bool shown = ask_solver(holds ? !condition : condition, atoms) || settles(simpler);
    premises.pop_back();
    return shown;
  });
}

// The polynomial times one of its divisors, which is proved not to be 0.
std::optional<Term> Reasoner::without_denominator(Polynomial polynomial, Atoms& atoms) {
  Terms inverses;
  for (const Summand& summand : polynomial) {
    for (const Term factor : summand.factors) {
      if (factor.kind() == TermKind::inverse) add_once(inverses, factor);
    }
  }
  for (const Term inverse : inverses) {
    const Term divisor = inverse.args()[0];
    if (!ask_solver(!equal(divisor, real(0)), atoms)) continue;
    for (Summand& summand : polynomial) {
      if (auto rest = without(summand.factors, {inverse})) {
        summand.factors = std::move(*rest);
      } else {
        summand.factors.push_back(divisor);
      }
    }
    return term_of(polynomial);
  }
  return std::nullopt;
}

// Z3 can take very long over a nonlinear statement that is false, which arithmetic shows at once.
bool Reasoner::is_seen_to_differ(Term difference) {
  const Term known =
      context_.all_that_bears_on(difference) && tensor::all_of(instances(premises, difference));
  const Traits& used = traits(known && equal(difference, real(0)));
  Terms wishes;
  for (const Term symbol : used.symbols) {
    if (symbol.sort() == Sort::boolean) continue;
    wishes.push_back(symbol.sort() == Sort::real ? equal(symbol, real(0.75)) : at_most(2, symbol));
  }
  const auto values = find_values(tensor::all_of(context_.facts()), wishes);
  const auto is_large = [](const auto& entry) {
    return tensor::to_double(entry.second) > kLargestTried;
  };
  if (!values || std::ranges::any_of(*values, is_large)) return false;
  tensor::Valuation valuation = valuation_of(*values);
  return std::ranges::any_of(std::array{0.0, 1.25}, [&](double offset) {
    valuation.element = [&](const std::string& name,
                            std::span<const std::int64_t> index) -> tensor::Scalar {
      auto phase = static_cast<double>(name.front() + 3 * name.back());
      for (const std::int64_t entry : index)
        phase = 1.7 * phase + static_cast<double>(entry * entry);

      if (!std::ranges::contains(used.tensors, tensor::read(name, Sort::real, {})))
        return std::int64_t{0};
      return offset + std::sin(phase);
    };
    const double value = tensor::to_double(evaluate(difference, valuation).value_or(0.0));
    return std::abs(value) > kClearlyNotZero && evaluate(known, valuation) == tensor::Scalar(true);
  });
}

bool Reasoner::give_up() {
  if (suspects.size() < kMostSuspects) add_once(suspects, tensor::all_of(context_.facts()));
  return may_search() && context_.is_contradictory();
}

Polynomial Reasoner::without_cancelling_sums(const Polynomial& polynomial) {
  std::vector<std::pair<Terms, Polynomial>> groups;
  for (const Summand& summand : polynomial) {
    const Terms& tensors = traits(summand.product()).tensors;
    auto group = std::ranges::find(groups, tensors, &std::pair<Terms, Polynomial>::first);
    if (group == groups.end()) group = groups.emplace(group, tensors, Polynomial{});
    group->second.push_back(summand);
  }
  const auto has_sum = [](const Summand& summand) {
    return std::ranges::contains(summand.factors, TermKind::sum, &Term::kind);
  };
  Polynomial rest;
  std::size_t failures = 0;
  for (auto& [tensors, group] : groups) {
    if (std::ranges::any_of(group, has_sum) && sums_cancel(group)) continue;
    append(rest, std::move(group));
    ++failures;
  }
  // A fact about elements may tie sums over different tensors together.
  if (effort_.search_inside && failures > 1 && std::ranges::all_of(rest, has_sum) &&
      sums_cancel(rest))
    return {};
  return rest;
}

bool Reasoner::sums_cancel(const Polynomial& summands) {
  if (inside_sums_ == kDeepestSums) return false;
  const Deeper deeper(inside_sums_);
  const Context::Names names(context_);
  const Polynomial open = normalizer_.expand(term_of(summands));
  if (settles(common_body(open, Alignment::by_index, context_))) return true;
  return effort_.search_inside && settles(common_body(open, Alignment::by_order, context_));
}

Term Reasoner::unify(Term term, Atoms& atoms) {
  // Z3 needs no help with integers.
  if (term.args().empty() || traits(term).is_discrete()) return term;
  if (const auto known = atoms.unified.find(term); known != atoms.unified.end())
    return known->second;
  Term result =
      is_binder(term) ? term : map_args(term, [&](Term arg) { return unify(arg, atoms); });
  if (is_atom(result) && !std::ranges::contains(atoms.distinct, result)) {
    const Deeper deeper(inside_atoms_);
    const auto twin =
        std::ranges::find_if(atoms.distinct, [&](Term other) { return same_atom(result, other); });
    if (twin == atoms.distinct.end()) {
      atoms.distinct.push_back(result);
    } else {
      result = *twin;
    }
  }
  atoms.unified.emplace(term, result);
  return result;
}

bool Reasoner::same_atom(Term a, Term b) {
  if (a.kind() != b.kind() || a.sort() != b.sort() || a.name() != b.name() ||
      a.args().size() != b.args().size() || traits(a).tensors != traits(b).tensors) {
    return false;
  }
  if (a.kind() == TermKind::sum) {
    return sums_cancel({Summand{.factors = {to_real(a)}}, Summand{{-1}, {to_real(b)}}});
  }
  // Comparing them as numbers is what led here.
  if (a.kind() == TermKind::to_real && !traits(a.args()[0] - b.args()[0]).is_discrete())
    return same_atom(a.args()[0], b.args()[0]);
  if (a.kind() == TermKind::maximum) return same_maximum(a, b);
  const auto same = [this](Term x, Term y) { return same_value(x, y); };
  if (std::ranges::equal(a.args(), b.args(), same)) return true;
  return commutes(a) && a.args().size() == 2 && same(a.args()[0], b.args()[1]) &&
         same(a.args()[1], b.args()[0]);
}

bool Reasoner::same_value(Term a, Term b) {
  if (a == b) return true;
  if (a.sort() != b.sort()) return false;
  if (traits(a).is_discrete() && traits(b).is_discrete()) return context_.entails(equal(a, b));
  if (a.sort() == Sort::boolean) return !a.args().empty() && same_atom(a, b);
  return settles(to_real(a) - to_real(b));
}

bool Reasoner::same_maximum(Term a, Term b) {
  const Context::Names names(context_);
  const Binder x = binder_of(a);
  const Binder y = binder_of(b);
  const Terms cell = context_.fresh_indices(x.variables.size());
  const Term inside = within(cell, x.extents) && replace(x.guard, x.variables, cell);
  if (!same_value(inside, within(cell, y.extents) && replace(y.guard, y.variables, cell)))
    return false;
  const Context::Scope scope(context_, inside);
  return same_value(replace(x.body, x.variables, cell), replace(y.body, y.variables, cell));
}

bool Reasoner::ask_solver(Term statement, Atoms& atoms) {
  if (statement.is_true()) return context_.entails(statement);
  if (!may_search()) return give_up();
  const Context::Names names(context_);
  Term doubt = !statement;
  // Most statements that are true by their form, such as that 1 + exp(x) is not 0, end here.
  if (!multiplies_reals(doubt) && context_.excludes(doubt && sum_lemmas(doubt))) return true;
  for (const Term premise : instances(premises, statement)) {
    const Term normal = unify(normalizer_.normalize(sealed(premise)), atoms);
    if (std::ranges::contains(conjuncts(normal), statement)) return settles(real(0));
    doubt = doubt && normal;
  }
  if (traits(doubt).has_binder) {
    doubt = doubt && unify(maximum_lemmas(doubt, context_, normalizer_), atoms);
    doubt = doubt && sum_lemmas(doubt);
  }
  return context_.excludes(doubt) || give_up();
}

}  // namespace onnxsat::verify
