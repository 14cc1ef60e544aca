#include "verify/proof/elements.h"

#include <algorithm>

#include "verify/algebra/extended.h"
#include "verify/algebra/identity.h"

namespace onnxsat::verify {
namespace {

using tensor::real;

// A block of up to so many places is proved place by place.
constexpr std::int64_t kMostPlaces = 8;
constexpr int kMostBlockings = 4;

// Whether it is a finite number for all finite inputs.
bool is_total(Term term) {
  bool total = !traits(term).has_non_finite && !has_test(term);
  visit_scoped(term, [&](Term part, const Terms&) {
    const bool is_fraction =
        part.kind() == TermKind::inverse && part.args()[0].as_real().value_or(0) != 0;
    if (!is_fraction && (part.kind() == TermKind::inverse || part.kind() == TermKind::apply))
      total &= !traits(part).has_partial;
    return total && traits(part).has_partial;
  });
  return total;
}

Term without_tests(Term term) {
  return substitute(term, [](Term part) -> std::optional<Term> {
    if (is_call(part, "is_nan") || is_call(part, "is_inf")) return tensor::truth(false);
    return std::nullopt;
  });
}

}  // namespace

std::optional<Shortfall> ElementProver::compare(const tensor::SymbolicTensor& before,
                                                const tensor::SymbolicTensor& after) {
  const Context::Names names(context_);
  const Terms variables = context_.fresh_indices(before.shape.size());
  index_ = variables;
  shape_ = before.shape;
  for (std::size_t axis = 0; axis < index_.size(); ++axis) {
    if (shape_[axis] == 1) index_[axis] = 0;
    if (setting_.is_layered()) shape_[axis] = context_.simplify(shape_[axis]);
  }
  const Term a = before(index_);
  const Term b = after(index_);
  if (a == b && reasoner_.proves_equal(real(0), real(0))) return std::nullopt;
  const Context::Scope scope(context_, within(index_, shape_));
  const auto failed =
      setting_.is_layered() ? compare_layered(a, b, variables) : compare_terms(a, b);
  return failed && context_.is_contradictory() ? std::nullopt : failed;
}

std::optional<Shortfall> ElementProver::compare_layered(Term before, Term after,
                                                        const Terms& variables) {
  const Terms divisible = blockings_ < kMostBlockings ? variables : Terms{};
  try {
    if (before.sort() == Sort::real && setting_.wild_tensors().empty()) {
      Unfolder padded(setting_.layers, context_, divisible, true);
      const Term difference = padded(before) - padded(after);
      if (is_total(difference) && is_identically_zero(difference)) return std::nullopt;
    }
    Unfolder plain(setting_.layers, context_, divisible, false);
    before = plain(before);
    after = plain(after);
  } catch (const NeedsBlocks& blocks) {
    ++blockings_;
    const auto failed = compare_in_blocks(before, after, variables, blocks);
    --blockings_;
    return failed;
  }
  return compare_terms(before, after);
}

// Every value of the variable is block * size + place - offset for some block and place from 0.
std::optional<Shortfall> ElementProver::compare_in_blocks(Term before, Term after, Terms variables,
                                                          const NeedsBlocks& blocks) {
  const auto& [variable, size, offset] = blocks;
  if (!context_.entails(less(Term(0), size) && at_most(Term(0), offset))) return Shortfall::value;
  const auto last = context_.extreme_of(variable, true);
  if (!last) return Shortfall::value;
  const Term block = context_.fresh_index();
  const auto places = size.as_integer().value_or(INT64_MAX);
  std::ranges::replace(variables, variable, block);
  const auto compare_at = [&](Term place) {
    const Term value = block * size + place - offset;
    Term block_count = ceil_div(*last + 1 + offset, size);
    if (!size.as_integer()) {
      const Context::Scope tied(context_, less(place, size) && equal(variable, value));
      const Term whole = long_division(*last + 1 + offset, size).first;
      if (context_.entails(less(block, whole))) block_count = whole;
    }
    const Context::Scope counted(context_, less(block, block_count) && less(place, size));
    const Context::Scope in_range(context_, within(value, *last + 1));
    return compare_layered(replace(before, {variable}, {value}),
                           replace(after, {variable}, {value}), variables);
  };
  if (places > kMostPlaces) return compare_at(context_.fresh_index());
  for (std::int64_t place = 0; place < places; ++place) {
    const Context::Names names(context_);
    if (const auto failed = compare_at(place)) return failed;
  }
  return std::nullopt;
}

std::optional<Shortfall> ElementProver::compare_terms(Term before, Term after) {
  if (setting_.claim.fast_math) {
    before = without_tests(before);
    after = without_tests(after);
  }
  if (before == after && reasoner_.proves_equal(real(0), real(0))) return std::nullopt;
  if (has_test(before) || has_test(after) || !setting_.wild_tensors().empty()) {
    const bool agree = reasoner_.proves_alike(before, after) || agree_when_extended(before, after);
    return agree ? std::nullopt : std::optional(Shortfall::test);
  }
  const std::vector<DomainDemand> met = demands_of(before);
  if (const auto failed = compare_as_reals(before, after, met)) {
    const bool may_be_absorbed = failed == Shortfall::definedness && !setting_.claim.fast_math;
    return may_be_absorbed && agree_when_extended(before, after) ? std::nullopt : failed;
  }
  if (setting_.claim.fast_math || met.empty()) return std::nullopt;
  const auto is_covered = [&](const DomainDemand& demand) {
    return (!demand.is_absorbed && !setting_.claim.is_inner) || is_met(demand);
  };
  if (reasoner_.proves_alike(before, after)) return std::nullopt;
  skipped_undefined |= !setting_.claim.is_inner;
  // Where the element is finite, the demands that nothing absorbs are met.
  const std::size_t premises = reasoner_.premises.size();
  for (const DomainDemand& demand : met) {
    if (!demand.is_absorbed && !setting_.claim.is_inner && !traits(demand.subject).has_partial)
      reasoner_.premises.emplace_back(demand.variables, implies(demand.path, demand.holds));
  }
  const bool covered = std::ranges::all_of(met, is_covered);
  reasoner_.premises.resize(premises);
  if (covered || agree_when_extended(before, after)) return std::nullopt;
  return Shortfall::infinity_inside;
}

std::optional<Shortfall> ElementProver::compare_as_reals(Term before, Term after,
                                                         const std::vector<DomainDemand>& met) {
  const std::size_t premises = reasoner_.premises.size();
  for (const DomainDemand& demand : met)
    reasoner_.premises.emplace_back(demand.variables, implies(demand.path, demand.holds));
  const auto is_kept = [&](const DomainDemand& demand) {
    const auto is_same = [&](const DomainDemand& other) {
      return other.holds == demand.holds && other.path == demand.path;
    };
    return std::ranges::any_of(met, is_same) || is_met(demand);
  };
  std::optional<Shortfall> failed;
  if (!reasoner_.proves_equal(before, after)) {
    failed = Shortfall::value;
  } else if (!std::ranges::all_of(demands_of(after), is_kept)) {
    failed = Shortfall::definedness;
  }
  reasoner_.premises.resize(premises);
  return failed;
}

bool ElementProver::is_met(const DomainDemand& demand) {
  const Context::Names names(context_);
  const Terms point = context_.fresh_indices(demand.variables.size());
  Terms known;
  Terms doubtful;
  for (const Term part : conjuncts(replace(demand.path, demand.variables, point)))
    (traits(part).is_discrete() ? known : doubtful).push_back(part);
  const Context::Scope scope(context_, tensor::all_of(known));
  return is_plainly_positive(replace(demand.subject, demand.variables, point), context_) ||
         reasoner_.proves(
             implies(tensor::all_of(doubtful), replace(demand.holds, demand.variables, point)));
}

// Where the first side tests an input, that may hold anything, and a NaN must stay one.
bool ElementProver::agree_when_extended(Term before, Term after) {
  Terms wild = tested_tensors(before);
  wild.append_range(setting_.wild_tensors());
  const bool keeps_all = !wild.empty() || setting_.claim.is_inner;
  Extender extend(wild);
  const Extended a = extend(before);
  const Extended b = extend(after);
  const Term is_finite = a.is(Extended::kFinite);
  const Term keeps_kind =
      keeps_all ? equal(a.kind, b.kind) : implies(is_finite, b.is(Extended::kFinite));
  skipped_undefined |= !keeps_all && !is_finite.is_true();
  if (!reasoner_.proves(keeps_kind)) return false;
  if (before.sort() != Sort::real) return reasoner_.proves_equal(a.value, b.value);
  return reasoner_.proves_equal(ite(is_finite, a.value - b.value, real(0)), real(0));
}

}  // namespace onnxsat::verify
