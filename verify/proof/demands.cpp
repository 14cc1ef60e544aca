#include "verify/proof/demands.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

namespace onnxsat::verify {
namespace {

using tensor::real;

constexpr std::size_t kMostDemands = 2000;

// What a partial function needs of its arguments.
Term domain_of(Term term) {
  const auto args = term.args();
  if (term.kind() == TermKind::inverse) return !equal(args[0], real(0));
  if (is_call(term, "sqrt")) return at_most(real(0), args[0]);
  if (is_call(term, "log")) return less(real(0), args[0]);
  if (!is_call(term, "pow")) return tensor::truth(true);
  const auto exponent = args[1].as_real();
  const Term whole = exponent ? tensor::truth(*exponent == std::floor(*exponent))
                              : equal(tensor::apply("floor", Sort::real, {args[1]}), args[1]);
  return (at_most(real(0), args[0]) || whole) &&
         (!equal(args[0], real(0)) || at_most(real(0), args[1]));
}

// What may give a finite result.
enum class Absorbs : std::uint8_t { nothing, infinities, anything };

// Runtimes differ on whether the larger of a NaN and a number is NaN.
Absorbs absorbed_by(Term term) {
  const TermKind kind = term.kind();
  if (kind == TermKind::add || kind == TermKind::multiply || kind == TermKind::sum ||
      is_call(term, "sqrt") || is_call(term, "log")) {
    return Absorbs::nothing;
  }
  const bool keeps_nan = kind == TermKind::inverse || is_call(term, "exp") ||
                         is_call(term, "tanh") || is_call(term, "erf");
  return keeps_nan ? Absorbs::infinities : Absorbs::anything;
}

class DemandGatherer {
 public:
  void gather(Term term, const Terms& variables, Term path, Absorbs outside) {
    const std::tuple visit(term, path, outside);
    if (!traits(term).has_partial || std::ranges::contains(seen_, visit)) return;
    if (seen_.size() == kMostDemands) throw TooHard("it divides in too many places");
    seen_.push_back(visit);
    const auto args = term.args();
    const Absorbs inside = std::max(outside, absorbed_by(term));
    if (is_binder(term)) {
      const Binder binder = binder_of(term);
      Terms inner = variables;
      Terms own;
      while (own.size() < binder.variables.size()) {
        own.push_back(tensor::dimension(fmt::format("%any{}", inner.size())));
        inner.push_back(own.back());
      }
      const Term guard = replace(binder.guard, binder.variables, own);
      gather(guard, inner, path && within(own, binder.extents), Absorbs::anything);
      gather(replace(binder.body, binder.variables, own), inner,
             path && within(own, binder.extents) && guard, inside);
    } else if (term.kind() == TermKind::ite) {
      gather(args[0], variables, path, Absorbs::anything);
      gather(args[1], variables, path && args[0], outside);
      gather(args[2], variables, path && !args[0], outside);
    } else {
      for (const Term arg : args) gather(arg, variables, path, inside);
      const Term holds = domain_of(term);
      const Absorbs enough = is_call(term, "sqrt") ? Absorbs::anything : Absorbs::infinities;
      if (!holds.is_true()) all.emplace_back(variables, path, holds, args[0], outside >= enough);
    }
  }

  std::vector<DomainDemand> all;

 private:
  std::vector<std::tuple<Term, Term, Absorbs>> seen_;
};

enum class Least : std::uint8_t { unknown, zero, above_zero };

Least least_of(Term term, Context& context) {
  const auto args = term.args();
  const auto of = [&](Term part) { return least_of(part, context); };
  if (traits(term).tensors.empty() && !traits(term).has_binder && !traits(term).has_partial) {
    const bool is_size = term.kind() == TermKind::to_real;
    const Term number = is_size ? args[0] : term;
    if (context.entails(less(Term(0), number))) return Least::above_zero;
    return context.entails(at_most(Term(0), number)) ? Least::zero : Least::unknown;
  }
  if (is_call(term, "exp")) return Least::above_zero;
  if (is_call(term, "sqrt")) return of(args[0]);
  Least least = Least::above_zero;
  switch (term.kind()) {
    case TermKind::inverse:
      return of(args[0]) == Least::above_zero ? Least::above_zero : Least::unknown;
    case TermKind::sum:
      if (!context.entails(less(Term(0), args[2]))) least = Least::zero;
      return std::min(least, of(args[0]));
    case TermKind::ite:
      return std::min(of(args[1]), of(args[2]));
    case TermKind::max:
      if (args[0] == -args[1]) return Least::zero;
      return std::max(of(args[0]), of(args[1]));
    case TermKind::add:
      least = Least::zero;
      for (const Term part : args) {
        const Least own = of(part);
        if (own == Least::unknown) return own;
        least = std::max(least, own);
      }
      return least;
    case TermKind::multiply:
      for (const Term factor : args) {
        const bool squared = std::ranges::count(args, factor) % 2 == 0;
        least = std::min(least, squared ? Least::zero : of(factor));
      }
      return least;
    default:
      return Least::unknown;
  }
}

}  // namespace

std::vector<DomainDemand> demands_of(Term element) {
  DemandGatherer gatherer;
  gatherer.gather(element, {}, tensor::truth(true), Absorbs::nothing);
  return std::move(gatherer.all);
}

bool is_plainly_positive(Term term, Context& context) {
  return least_of(term, context) == Least::above_zero;
}

}  // namespace onnxsat::verify
